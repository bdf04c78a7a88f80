// Tensor arrays are ONNX sequences. One whose items are all known leaves no trace in the result.
#pragma once

#include "builder/tensors.hpp"
#include "frontend/context.hpp"

namespace netgraft::paddle {

/// `index`, `start` and `end` have one element, and may count from the end.
Value* array_item(Builder& b, Value* array, Value* index);
Value* array_slice(Builder& b, Value* array, Value* start, Value* end);

}  // namespace netgraft::paddle
