// The ways in which a graph can hold a matrix of integers and compute with it.
#pragma once

#include "analysis/kernels/integer_codes.hpp"
#include "builder/builder.hpp"
#include "passes/quantize/matrices.hpp"
#include "passes/quantize/weights.hpp"

namespace netgraft {

class WeightForm {
 public:
  virtual ~WeightForm() = default;

  virtual CodeFormat code_format(const WeightMatrix& matrix) const = 0;
  /// What the file holds: the codes, the scales, and perhaps the zero points. `rows` has the weights as
  /// [channels, terms]. It is called from several threads.
  virtual std::vector<Tensor> stored(const WeightMatrix& matrix, const Tensor& rows,
                                     const BlockScales& scales) const = 0;
  /// These get those tensors as constants. Their floats have the type of the scales.
  virtual Value* product(Builder& b, Value* x, const WeightMatrix& matrix, const Values& stored) const = 0;
  virtual Value* lookup(Builder& b, Value* indices, const WeightMatrix& matrix, const Values& stored) const = 0;
};

std::unique_ptr<WeightForm> weight_form_for(const WeightOptions& options);

}  // namespace netgraft
