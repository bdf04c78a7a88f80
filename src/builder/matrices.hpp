// Diagonals, and the products that ONNX has no operator for.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// Removes both axes, and appends one with the elements [i, i + offset].
Value* diagonal(Builder& b, Value* x, int64_t offset, int64_t row_axis, int64_t column_axis);
/// The opposite: the last axis becomes the diagonal of two axes of the result.
Value* embed_diagonal(Builder& b, Value* x, int64_t offset, int64_t row_axis, int64_t column_axis, double filler = 0);

/// Where a cross product goes that names no axis. Throws unless the sizes decide it.
int64_t first_axis_of_three(const Value* x);
Value* cross_product(Builder& b, Value* x, Value* y, int64_t axis);
Value* kronecker_product(Builder& b, Value* x, Value* y);
/// x W y for each matrix W of `weights` [O, I, J], from [..., I] and [..., J] to [..., O].
Value* bilinear_form(Builder& b, Value* x, Value* y, Value* weights);

}  // namespace netgraft
