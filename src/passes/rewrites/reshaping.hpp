// What several families of rewrites need to know about shapes.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// Whether that is proved.
inline bool same_shape(const Value* a, const Value* b) { return a->has_rank() && a->type.shape == b->type.shape; }

/// `x` under `shape`, by at most one node whose other operands are constants. Null, with nothing made, if no such node
/// is right for every value of the symbols. The sizes in `nonzero` may be assumed not to be 0.
Value* reshaped(Builder& b, Value* x, const Shape& shape, const Shape& nonzero = {});

}  // namespace netgraft
