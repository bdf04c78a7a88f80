// A TensorList, and the flow of a TensorArray, is an ONNX sequence. Most are the rows of one tensor, and what reads
// them takes that tensor instead, so that the sequence is never made.
#pragma once

#include "builder/builder.hpp"

namespace netgraft::tensorflow {

Value* list_of_rows(Builder& b, Value* rows);
/// Null unless the list is the rows of a tensor.
Value* rows_of(const Value* list);
/// An int64 scalar.
Value* length_of(Builder& b, Value* list);
/// Whether nothing has been put in the list, and the shape of its items is not fully known.
bool is_blank(const Value* list);

}  // namespace netgraft::tensorflow
