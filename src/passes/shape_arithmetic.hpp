#pragma once

#include "ir/graph.hpp"

namespace netgraft {

/// Computes each shape tensor of an inferred graph in the cheapest way that its symbolic content allows: by reusing an
/// equal one, from the shape of an input rather than of an activation, and in int64. Returns whether anything changed.
bool rebuild_shape_arithmetic(Graph& graph, int opset);

}  // namespace netgraft
