// What the driver needs of a model, whether that is an ONNX graph or a source that is still to be translated.
#pragma once

#include <memory>

#include "surgery/shape_repair/size_repair.hpp"

namespace netgraft::shape_repair {

class Resizable {
 public:
  virtual ~Resizable() = default;

  virtual bool is_translated() const = 0;
  /// Each of these gives a new, inferred model. This one comes first, and is what repaired() compares with.
  virtual Model at_old_sizes(const std::vector<Type>& inputs) = 0;
  /// Lets `repair` see every node.
  virtual Model repaired(const std::vector<Type>& inputs, SizeRepair& repair) = 0;
};

/// Both borrow their argument.
std::unique_ptr<Resizable> resizable_onnx(const Model& model);
std::unique_ptr<Resizable> resizable_source(const Lower& lower);

}  // namespace netgraft::shape_repair
