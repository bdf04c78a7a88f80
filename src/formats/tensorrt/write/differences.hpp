// Nodes that TensorRT takes without a word, and then computes differently from ONNX.
#pragma once

#include "backend/legalize.hpp"
#include "formats/tensorrt/write/release.hpp"

namespace netgraft::tensorrt {

struct Difference {
  std::string_view ops;
  std::string_view reason;
  bool (*applies)(const Node&, const Release&);
  /// For a node at kLoweringOpset. Afterwards the difference doesn't apply. Null if there is no way.
  void (*rewrite)(Node&) = nullptr;
};

/// The inputs that are outputs of the same name, which the parser would rename.
Refusals renamed_inputs(const Graph& graph);

/// The first that applies, or null.
const Difference* difference_in(const Node& node, const Release& release);

}  // namespace netgraft::tensorrt
