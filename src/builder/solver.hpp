// Inverses, linear systems and factors, of matrices along the last two axes. ONNX has none of them, so each is a Loop.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// The batch axes broadcast. A singular matrix gives NaN or infinity.
Value* solve_system(Builder& b, Value* matrices, Value* sides);
Value* inverse_matrix(Builder& b, Value* matrices);
/// The lower factor. Only the lower triangle is read.
Value* cholesky_factor(Builder& b, Value* matrices);

}  // namespace netgraft
