// Tensor arrays are ONNX sequences. One whose items are all known leaves no trace in the result.
#pragma once

#include "lowering/context.hpp"

namespace netgraft::paddle {

/// An array with no items, whose type still says what they will be like.
Value* empty_array_of(Builder& b, const Type& item);
/// Zeros of that type, with a size of 0 where the type has no number.
Value* zeros_of(Builder& b, const Type& type);

/// `index`, `start` and `end` have one element, and may count from the end.
Value* array_item(Builder& b, Value* array, Value* index);
Value* array_slice(Builder& b, Value* array, Value* start, Value* end);

}  // namespace netgraft::paddle
