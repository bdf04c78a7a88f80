// Makes models that hold float16 or bfloat16 compute in float32. They must be inferred, and their functions are
// inlined.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

bool has_16_bit_floats(const Model& model);

/// Makes float32 of the 16-bit floats other than `target`, the type that the model is to end up in. Inputs and outputs
/// follow, except float16 ones on the way to bfloat16. Operators of unknown meaning keep their types, between casts.
void widen_floats(Model& model, DType target);

/// Each 16-bit node computes in float32 and has its results rounded, as on a GPU, so they overflow and lose digits as
/// they would there. Inputs and outputs keep their types.
void emulate_16_bit_floats(Model& model);

}  // namespace netgraft
