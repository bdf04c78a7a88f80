// Interpolation spelled out as lookups and weights, for opsets whose operators can't sample in the way that is asked.
#pragma once

#include "passes/opset/step.hpp"

namespace netgraft::opset {

/// A Resize of opset 11 or later. Where its sizes are fixed, the tables fold into constants.
void resize_by_gather(Node& node, Crossing& b);
/// A GridSample of opset 20 or later.
void grid_sample_by_gather(Node& node, Crossing& b);

/// Null for an operand that is omitted, or empty in place of that.
Value* resize_operand(const Node& resize, size_t index);

}  // namespace netgraft::opset
