// Floats between quantised tensors reach values at which LiteRT's kernels fail.
#pragma once

#include "ir/graph.hpp"

namespace netgraft::tflite {

/// For a graph whose integer operators are folded. It may run again.
void guard_floats_between_integers(Graph& graph);

}  // namespace netgraft::tflite
