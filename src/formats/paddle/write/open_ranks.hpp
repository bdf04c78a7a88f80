#pragma once

#include "ir/graph.hpp"

namespace netgraft::paddle {

/// Paddle's squeeze drops an axis only if its size turns out to be 1, which lets an output's rank follow the input.
void map_squeezed_outputs(Graph& graph);

}  // namespace netgraft::paddle
