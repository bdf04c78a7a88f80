#pragma once

#include "ir/graph.hpp"

namespace netgraft::tflite {

/// A shuffle of channels becomes a Gather, which any layout suits. Returns whether there were any.
bool gather_shuffled_channels(Graph& graph);
/// Rewrites the reshapes that stand in the way of the layout pass: those of a shuffle, and those that a transposition
/// can move behind. Returns whether there were any.
bool clear_way_for_layout(Graph& graph);

}  // namespace netgraft::tflite
