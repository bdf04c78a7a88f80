#pragma once

#include "ir/graph.hpp"

namespace netgraft::tflite {

/// Replaces an ONNX node of more than four axes with one of fewer between two reshapes, by merging the neighbouring
/// axes that it treats alike. Returns whether there were any.
bool reduce_rank(Node& node);

}  // namespace netgraft::tflite
