// Norms, orderings, scans and comparisons of whole tensors. No axes means that nothing is reduced.
#pragma once

#include <string_view>

#include "builder/builder.hpp"

namespace netgraft {

/// Of a bool tensor. Both are right for empty tensors too.
Value* any_true(Builder& b, Value* mask, const Ints& axes, bool keep_dims);
Value* all_true(Builder& b, Value* mask, const Ints& axes, bool keep_dims);
/// Any of ReduceSum's family, for any type.
Value* widened_reduce(Builder& b, std::string_view op, Value* x, const Ints& axes, bool keep_dims);
/// Unlike runtimes' ReduceLogSumExp, it is right for infinities.
Value* logarithm_of_exponentials(Builder& b, Value* x, const Ints& axes, bool keep_dims);
/// Order 0 counts what isn't zero.
Value* vector_norm(Builder& b, Value* x, double order, const Ints& axes, bool keep_dims);

struct Moments {
  Value* mean;
  Value* centred;
  Value* variance;
};
/// The mean and the variance keep the axes.
Moments moments_of(Builder& b, Value* x, const Ints& axes);
/// The root of `variance` plus `epsilon`.
Value* deviation(Builder& b, Value* variance, double epsilon);
Value* standardized(Builder& b, Value* x, const Ints& axes, double epsilon);
/// It keeps the axes.
Value* mean_square(Builder& b, Value* x, const Ints& axes);
/// Divides by the root of the mean square, in the form that ONNX Runtime fuses.
Value* rms_normalized(Builder& b, Value* x, const Ints& axes, double epsilon);

/// The best `count` values along an axis in order, and their places; the first of equals comes first. `count` is an
/// int64 vector. A scalar counts as a vector of one.
Values extremes(Builder& b, Value* x, Value* count, int64_t axis, bool largest);
/// The order that sorts a vector, with equal elements as they were.
Value* sorting_order(Builder& b, Value* keys);
/// The value and its place. `k` is an int64 scalar that counts from 1.
Values kth_smallest(Builder& b, Value* x, Value* k, int64_t axis, bool keep_dims);
/// How many of `edges` lie before each value: those below it, and if `after_equals`, those equal to it too. The edges
/// are a vector, or have the leading axes of `values`.
Value* search_sorted(Builder& b, Value* edges, Value* values, bool after_equals);
/// Element i is `op`, which is Mul, Max or Min, of all up to i along the axis.
Value* running(Builder& b, std::string_view op, Value* x, int64_t axis);
Value* running_product(Builder& b, Value* x, int64_t axis, bool is_exclusive, bool is_reversed);

/// Element by element. `op` is Max or Min, and NaN loses against a number.
Value* extreme_ignoring_nan(Builder& b, std::string_view op, Value* x, Value* y);
/// Whether |x - y| <= absolute + relative * |y|, or they are equal.
Value* is_close(Builder& b, Value* x, Value* y, double relative, double absolute, bool nan_equals_nan);
/// A scalar: whether shapes and elements are the same.
Value* are_equal(Builder& b, Value* x, Value* y);

}  // namespace netgraft
