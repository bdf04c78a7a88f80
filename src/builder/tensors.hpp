// Small steps that translators of every framework take.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// Of [N, C, ...].
inline constexpr int64_t kFirstSpatialAxis = 2;

Ints all_axes(const Value* x);
/// Those of [N, C, ...] after the channels. Throws if there are none.
Ints spatial_axes(const Value* image);
/// Counted from the front and sorted, each once.
Ints distinct_axes(const Ints& axes, const Value* x);
/// The length of a vector. Throws, naming `what` it holds, unless that is known.
int64_t length_of_list(const Value* list, std::string_view what);

/// A value of one element with rank 0.
Value* as_scalar(Builder& b, Value* x);
Value* flattened(Builder& b, Value* x);
/// Prepends axes of size 1.
Value* with_rank(Builder& b, Value* x, int64_t rank);
/// Lets a vector broadcast along axis 1 of `x`.
Value* along_channels(Builder& b, Value* vector, const Value* x);
Value* swapped(Builder& b, Value* x, int64_t first, int64_t second);
/// The permutation that takes each axis of `from` to its place in `to`.
Ints moved_axes(int64_t rank, const Ints& from, const Ints& to);
/// Moves the `axes` to the end, in that order.
Value* with_axes_last(Builder& b, Value* x, const Ints& axes);
/// Makes two axes of `axis`. One of `first` and `second` may be -1, for whatever is left.
Value* split_axis(Builder& b, Value* x, int64_t axis, int64_t first, int64_t second);
/// Splits axis 1 into groups, and takes one from each in turn.
Value* shuffle_channels(Builder& b, Value* x, int64_t groups);
/// In a type that runtimes have kernels for.
Value* widened(Builder& b, Value* x);
Value* times(Builder& b, Value* x, double factor);
/// There must be at least one term.
Value* sum_of(Builder& b, const Values& terms);
Value* stacked_last(Builder& b, Values parts);
/// Each expanded to the shape that they have together.
Values broadcast_together(Builder& b, Values tensors);
/// Each vector along an axis of its own, repeated along those of the others.
Values grid_of(Builder& b, const Values& vectors);

/// Zeros of that type, with a size of 0 where the type has no number.
Value* zeros_of(Builder& b, const Type& type);
/// A sequence with no items, whose type still says what they will be like.
Value* empty_sequence_of(Builder& b, const Type& item);

}  // namespace netgraft
