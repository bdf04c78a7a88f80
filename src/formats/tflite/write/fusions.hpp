#pragma once

#include "ir/graph.hpp"

namespace netgraft::tflite {

/// Joins TFLite's operators where one can do the work of two: biases, activations, reshapes and casts.
void fuse_operators(Graph& graph);

}  // namespace netgraft::tflite
