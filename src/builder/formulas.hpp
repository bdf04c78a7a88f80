// Functions that a runtime lacks, in terms of exponentials, logarithms, roots and sines.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// The result of an ONNX node to within a few roundings of float32 or float64, or null if there is no formula for it.
Value* by_formula(Builder& b, const Node& node);

}  // namespace netgraft
