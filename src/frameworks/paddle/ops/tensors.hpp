// Small steps that several families take.
#pragma once

#include "lowering/builder.hpp"

namespace netgraft::paddle {

Ints all_axes(const Value* x);
/// Counted from the front and sorted, each once.
Ints distinct_axes(const Ints& axes, const Value* x);
/// The length of a vector. Throws, naming `what` it holds, unless that is known.
int64_t length_of_list(const Value* list, std::string_view what);

/// A value of one element with rank 0.
Value* as_scalar(Builder& b, Value* x);
Value* flattened(Builder& b, Value* x);
/// In a type that runtimes have kernels for.
Value* widened(Builder& b, Value* x);
Value* times(Builder& b, Value* x, double factor);
/// There must be at least one term.
Value* sum_of(Builder& b, const Values& terms);
Value* stacked_last(Builder& b, Values parts);
/// Each vector along an axis of its own, repeated along those of the others.
Values grid_of(Builder& b, const Values& vectors);

}  // namespace netgraft::paddle
