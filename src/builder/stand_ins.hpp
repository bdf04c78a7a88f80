// Weights for --random-weights.
#pragma once

#include <string_view>

#include "ir/model.hpp"

namespace netgraft {

/// Values that follow from `name` alone, and keep activations near 1: vectors are positive, so that they can serve as
/// variances and scales. Integers are zero.
Tensor stand_in(std::string_view name, DType dtype, const Ints& shape);
/// Warns, and says so in the model's metadata. Call it once if any weights are stand-ins.
void mark_random_weights(Model& model);

}  // namespace netgraft
