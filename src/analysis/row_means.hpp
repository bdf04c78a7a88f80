// ONNX Runtime's LayerNormalization takes the squared mean from the mean square, which cancels unless the mean of a row
// is small beside its deviation. That holds after trained layers, and needn't for a model's input.
#pragma once

#include <cstdint>

#include "ir/graph.hpp"

namespace netgraft {

/// Whether the rows of `x`, which span the axes from `axis` on, may have a mean that is large beside their deviation.
bool may_have_large_mean(const Value& x, int64_t axis);

}  // namespace netgraft
