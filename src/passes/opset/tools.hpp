// What the steps of several families share.
#pragma once

#include <string_view>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "passes/opset/step.hpp"

namespace netgraft::opset {

/// Throws if it isn't known, as after an unknown operator.
DType known_dtype(const Value* x);
/// A scalar of the type of `x`.
Value* number(Builder& b, const Value* x, double value);
/// The type in which 16-bit floats are accumulated.
DType working_dtype(const Value* x);
bool is_wanted(const Node& node, size_t output);
/// The content of an input that the older definition has as an attribute.
Ints constant_list(const Node& node, size_t index, std::string_view what);
void keep_inputs(Node& node, size_t count);

/// The rank is needed only if the axis is negative.
int64_t front_axis(int64_t axis, const Value* x, int64_t added_axes = 0);
/// Steps. Axes could be negative only from opset 11 on.
void count_axis_from_front(Node& node, Crossing& b);
void count_axes_from_front(Node& node, Crossing& b);

/// Turns `x`, which has `own_rank` axes, into one that broadcasts from `axis` on in a tensor of `rank`.
Value* aligned(Builder& b, Value* x, int64_t axis, int64_t rank, int64_t own_rank = 1);
bool is_never_negative(const Value* x);
/// Adds `size` to the negative ones. The result is `indices` itself if there can't be any.
Value* from_front(Builder& b, Value* indices, Value* size);
/// Gather, for indices that are never negative.
Value* take(Crossing& b, Value* x, Value* indices, int64_t axis = 0);

}  // namespace netgraft::opset
