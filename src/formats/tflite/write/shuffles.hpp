// XNNPACK has no Gather, and TFLite's own copies one channel at a time. Convolutions take channels in any order.
#pragma once

#include "ir/graph.hpp"

namespace netgraft::tflite {

/// Follows channels through Gathers that shuffle them, Splits and Concats. A convolution then reads slices of where
/// they came from, with its weights in that order.
void absorb_shuffles(Graph& graph, int opset);

}  // namespace netgraft::tflite
