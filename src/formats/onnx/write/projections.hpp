// The products with weights that give an attention its queries, keys and values.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// A tensor of [batch, tokens, channels], and the constant vector that has been added to it, or null.
std::pair<Value*, Value*> without_bias(Value* x);

/// Comes last, since it hides weights from other passes. An attention takes in its three float projections. Quantised
/// queries and keys share one product and one rotation.
void join_projections(Model& model);

}  // namespace netgraft
