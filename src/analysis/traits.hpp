// Kinds of standard ONNX operators.
#pragma once

#include "ir/graph.hpp"

namespace netgraft {

/// Each output element depends on the same element of input 0 alone. Other inputs are scalars.
bool is_unary_elementwise(const Node& node);
/// Each output element depends on the same element of all inputs, which broadcast.
bool is_broadcasting(const Node& node);
inline bool is_elementwise(const Node& node) { return is_unary_elementwise(node) || is_broadcasting(node); }
/// The Reduce family, without ArgMax and ArgMin.
bool is_reduction(const Node& node);
/// The output is input 0 under another shape.
bool is_reshaping(const Node& node);
/// The same inputs give the same outputs. False for random and unknown operators, inside regions too.
bool is_deterministic(const Node& node);

}  // namespace netgraft
