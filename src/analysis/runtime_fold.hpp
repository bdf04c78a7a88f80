#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace netgraft {

/// Runs a node whose inputs are all constants in ONNX Runtime. Empty if that fails, or if runtimes disagree on it.
std::vector<Tensor> evaluate_in_runtime(const Node& node, int opset);

/// Whether our kernel rounds the exact result, where runtimes approximate it and may differ in the last bit.
bool is_approximated(const Node& node);

}  // namespace netgraft
