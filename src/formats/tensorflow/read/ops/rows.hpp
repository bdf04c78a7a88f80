// The bookkeeping of sparse and ragged tensors. All values are int64.
#pragma once

#include <utility>

#include "builder/builder.hpp"

namespace netgraft::tensorflow {

/// How far a step along each axis goes in a flat tensor of that shape.
Value* strides_of(Builder& b, Value* shape);
/// The coordinates, along a last axis, of `places` in a flat tensor of that shape. `places` has a last axis of 1.
Value* coordinates_of(Builder& b, Value* places, Value* shape);

/// Splits are where each row starts, and then where the last one ends.
Value* splits_of(Builder& b, Value* lengths);
/// How often each of 0, 1, ..., count - 1 occurs in the vector.
Value* occurrences(Builder& b, Value* numbers, Value* count);
/// The row of every element, and its place in that row.
std::pair<Value*, Value*> rows_and_columns(Builder& b, Value* splits);

/// Where the values of a ragged tensor stand in the smallest dense one that holds them.
struct Placement {
  Value* coordinates;
  Value* shape;
};

/// `levels` holds the splits of each ragged axis, outermost first.
Placement place(Builder& b, const Values& levels);
/// For one ragged axis, from the sorted row of every element.
Placement place_in_rows(Builder& b, Value* rows, Value* row_count);

}  // namespace netgraft::tensorflow
