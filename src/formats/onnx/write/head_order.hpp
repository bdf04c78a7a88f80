// Heads that share their keys are transposed before and after MultiHeadAttention. The projections can do that for free.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// Replaces each such transposition with a new order of the weights beside it. Returns whether there was one.
bool reorder_heads_in_weights(Model& model);

}  // namespace netgraft
