// Functions for which ONNX Runtime has no float64 kernel, in terms of those for which it has one.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// The node's result to within a few roundings, or null if there is no formula for it.
Value* by_float64_formula(Builder& b, const Node& node);

}  // namespace netgraft
