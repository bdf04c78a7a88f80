#pragma once

#include "ir/graph.hpp"

namespace netgraft::tflite {

/// Rewrites the reshapes that stand in the way of the layout pass: a transposition moves behind one, and a shuffle of
/// channels becomes a Gather, which any layout suits. Returns whether there were any.
bool clear_way_for_layout(Graph& graph);

}  // namespace netgraft::tflite
