// Moves a model between float32 and 16-bit floats.
#pragma once

#include <functional>
#include <unordered_map>

#include "ir/model.hpp"

namespace netgraft {

/// Convolutions take bfloat16 from here on.
inline constexpr int kOpsetForBFloat16 = 22;

/// The largest finite magnitude that each tensor reached on some data.
using Peaks = std::unordered_map<const Value*, double>;

struct PrecisionOptions {
  /// Float16, BFloat16 or Float32.
  DType dtype = DType::Float16;
  /// Names of nodes, of the tensors that they make, or of operators, in ONNX's terms or the source's.
  Strings kept;
  /// Runs the float32 model on the user's data. Empty if there is none.
  std::function<Peaks(const Model&)> measure;
  /// Later steps look for tensors by name and for weights as constants, so nothing but the types may change.
  bool keeps_structure = false;
};

/// Makes an inferred model compute in 16 bits wherever that is safe, and store its weights so. Inputs and outputs keep
/// their types. Run it last: the opset decides which operators can follow. Throws if a kept name matches nothing.
void reduce_precision(Model& model, const PrecisionOptions& options = {});

}  // namespace netgraft
