#pragma once

#include "ir/graph.hpp"

namespace netgraft {

/// Warns of an If whose branches differ in rank because a free size of an input chooses between them, which is how
/// PyTorch exports squeeze(). TensorRT refuses such an If, and fixing that size removes it.
void warn_of_open_branches(const Graph& graph);

}  // namespace netgraft
