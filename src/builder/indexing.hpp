// Reshaping, gathering and scattering as frameworks mean them, for fixed and free sizes alike.
// Sizes and positions are int64, and whatever follows from fixed sizes comes back as a constant.
#pragma once

#include <string_view>

#include "builder/builder.hpp"

namespace netgraft {

/// A value of one element as an int64 scalar, and as an int64 vector.
Value* as_index(Builder& b, Value* x);
Value* as_index_list(Builder& b, Value* x);
/// One element of an integer vector, as an int64 vector.
Value* list_item(Builder& b, Value* list, int64_t index);

/// Scalars.
Value* size_of(Builder& b, Value* x, int64_t axis);
Value* rank_of(Builder& b, Value* x);
Value* count_along(Builder& b, Value* x, const Ints& axes);
/// 0, 1, ..., count - 1, followed by `trailing_axes` axes of size 1.
Value* positions(Builder& b, Value* count, int64_t trailing_axes = 0);
/// `count` points from `first` to `last`, in float64. Each half counts from its own end, so that both ends are exact.
Value* evenly_spaced(Builder& b, Value* first, Value* last, Value* count);
/// [windows, length]: the places in an axis of that `size` that each window covers. The operands are scalars.
Value* window_places(Builder& b, Value* size, Value* length, Value* stride, int64_t dilation = 1);
/// The int64 places of a vector's elements that are true, or not zero.
Value* places_where(Builder& b, Value* mask);

/// Reshape in which 0 is a size. The target becomes a constant where it only repeats the input's free sizes.
Value* reshape_to(Builder& b, Value* x, Value* shape);
/// Makes one axis of those from `first` to before `last`, or a new one of size 1 if there are none.
Value* merge_axes(Builder& b, Value* x, int64_t first, int64_t last);
/// Runs `work` on a tensor in which the leading `batch_axes` are one, and parts them again in its result.
Value* in_one_batch(Builder& b, Value* x, int64_t batch_axes, const std::function<Value*(Value*)>& work);
/// Cuts the axis to the scalar `length`, or pads its end with `filler`, which may be null for zero.
Value* with_length(Builder& b, Value* x, int64_t axis, Value* length, Value* filler = nullptr);
/// Appends axes of size 1, so that `x` broadcasts along the leading axes of `other`. Ranks may be unknown.
Value* align_leading(Builder& b, Value* x, Value* other);

/// Gather in which the first `batch_axes` axes of data and indices correspond.
Value* gather_batched(Builder& b, Value* data, Value* indices, int64_t axis, int64_t batch_axes);
/// GatherElements in which the other axes broadcast.
Value* gather_broadcasting(Builder& b, Value* data, Value* indices, int64_t axis);
/// Zeros below or above the scalar `diagonal` of the last two axes, for any type and opset.
Value* triangle_of(Builder& b, Value* x, Value* diagonal, bool is_upper);
/// A bool tensor with a new axis of size `depth`. An index that is out of range, or negative, marks nothing.
Value* one_hot_mask(Builder& b, Value* indices, Value* depth, int64_t axis);
/// Moves elements `shift` places along an axis, and those that fall off to its other end.
Value* roll(Builder& b, Value* x, Value* shift, int64_t axis);
/// Each position of the int64 vector `counts`, as often as it says.
Value* repeated_positions(Builder& b, Value* counts);
/// Repeats each element along an axis. `repeats` is an int64 vector, with one count for all or one for each.
Value* repeat_each(Builder& b, Value* x, Value* repeats, int64_t axis);
/// Where each element comes from when Pad, in that `mode`, works on an axis. The constant stands at index `size`.
Value* padding_sources(Builder& b, std::string_view mode, Value* size, Value* before, Value* after);
/// Mirrors an axis with its edges repeated, for which ONNX has no mode. The amounts are scalars.
Value* pad_symmetrically(Builder& b, Value* x, int64_t axis, Value* before, Value* after);

/// One number for each place among the leading axes of `x`, given a coordinate for each of them.
Value* flat_places(Builder& b, Value* x, const Values& coordinates);
/// ScatterND with `reduction` "none", "add", "mul", "max" or "min". Old opsets serve if no index can occur twice.
Value* scatter_nd(Builder& b, Value* data, Value* indices, Value* updates, std::string_view reduction);
/// Combines each row of `updates` with the row of `data` that the vector `rows` names.
Value* scatter_rows(Builder& b, Value* data, Value* rows, Value* updates, std::string_view reduction);
/// The same along any axis, counted from the front.
Value* scatter_along(Builder& b, Value* data, int64_t axis, Value* places, Value* updates, std::string_view reduction);

}  // namespace netgraft
