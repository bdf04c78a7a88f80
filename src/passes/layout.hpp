#pragma once

#include "ir/graph.hpp"

namespace netgraft {

/// Runs stretches of layout-blind operators (element-wise, Concat, Pad, reductions...) on transposed data wherever
/// that leaves fewer transposes, in regions too. Returns whether it did; the rewrites must then cancel what meets.
bool choose_layouts(Graph& graph, int opset);

}  // namespace netgraft
