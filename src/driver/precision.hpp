// The types that a result computes in.
#pragma once

#include "check/calibration.hpp"
#include "check/int8_cost.hpp"
#include "passes/quantize/weights.hpp"
#include "support/options.hpp"

namespace netgraft {

using NamedDTypes = std::vector<std::pair<std::string, DType>>;

struct Precision {
  /// Float16, BFloat16 or Float32.
  std::optional<DType> floats;
  /// What stays float32: names of nodes, of the tensors that they make, or of operators.
  Strings kept;
  bool int8 = false;
  /// Empty leaves all to the defaults.
  std::optional<CalibrationOptions> calibration;
  /// --quantize, and the nodes or operators that it and --int8 leave alone.
  std::optional<WeightScheme> weights;
  std::optional<int64_t> block;
  Strings excluded;
  /// For single nodes, and for inputs and outputs.
  NamedDTypes layers;
  NamedDTypes interface;

  bool has_16_bits() const { return floats && bit_width(*floats) == 16; }
  /// Whether it needs ranges of activations.
  bool quantizes() const;
  bool has_integer_weights() const { return quantizes() || weights; }
  /// Whether it asks for more than widening.
  bool is_lowered() const { return has_16_bits() || int8 || weights || !layers.empty() || !interface.empty(); }
  bool is_chosen() const { return floats || is_lowered(); }
  /// The first opset that can express it.
  int lowest_opset(IntegerForm form) const;
};

void add_options(OptionTable& table, Precision& precision);
/// Throws UsageError for choices that don't go together.
void require_consistent(const Precision& precision, std::optional<int> opset, IntegerForm form);

/// Comes after all simplifying. The plan is made if it is needed and not there yet.
void apply_precision(Model& model, const Precision& precision, IntegerForm form, const InputOptions& data,
                     std::optional<Int8Plan>& plan);

}  // namespace netgraft
