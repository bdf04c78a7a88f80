// Python's subscripts, as Slice and Gather.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// One axis of an ONNX Slice. The bounds are int64 vectors of one element.
struct Span {
  int64_t axis;
  Value* start;
  Value* end;
  Value* step;
};

/// Walking back from before the first element yields nothing in Python, but ONNX would start at that element.
Span empty_if_starting_outside(Builder& b, Value* x, Span span);
/// Leaves out the spans that take everything.
Value* slice_spans(Builder& b, Value* x, std::vector<Span> spans);
/// The index that `item` holds, as a scalar that counts from the front. Null unless it and the size are known.
Value* known_index(Builder& b, const Value* item, const Value* x, int64_t axis);
Value* flipped(Builder& b, Value* x, const Ints& axes);

}  // namespace netgraft
