// Recognises the nodes that paddle.nn has a layer for.
#pragma once

#include "formats/paddle/write/printers.hpp"

namespace netgraft::paddle {

struct Layer {
  /// With the placeholders of a Primitive's Python.
  std::string constructor;
  /// By their keys within the layer.
  std::vector<PythonCode::Weight> weights;
  /// The addition of its bias, which it does too. Null if there is none.
  const Node* bias_addition = nullptr;
};

/// Only if all its weights are float32 constants that nothing else reads.
std::optional<Layer> layer_for(const Node& node);

}  // namespace netgraft::paddle
