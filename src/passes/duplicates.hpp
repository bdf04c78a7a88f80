#pragma once

#include <cstdint>

#include "ir/graph.hpp"

namespace netgraft {

/// Makes equal constants of up to `largest` bytes one. Returns whether there were any.
bool merge_equal_constants(Graph& graph, uint64_t largest);
/// Makes deterministic nodes with the same operator, attributes and operands one. Returns whether there were any.
bool merge_equal_nodes(Graph& graph);

}  // namespace netgraft
