// Element-wise arithmetic that frameworks have and ONNX doesn't, or has for fewer types.
#pragma once

#include <string_view>

#include "builder/builder.hpp"

namespace netgraft {

/// The type to compute in: runtimes have few kernels for bool, and for integers other than int32 and int64.
DType widely_supported(DType dtype);
/// `op` on operands of one type, computed in widely_supported() and converted back.
Value* widened_op(Builder& b, std::string_view op, Values inputs, Attributes attributes = {});
/// Where, for operands of any type.
Value* select(Builder& b, Value* condition, Value* if_true, Value* if_false);
/// Where, but for a constant condition no node, and so no broadcast.
Value* choose(Builder& b, Value* condition, Value* if_true, Value* if_false);
/// `op` is Equal, Less or another comparison, and `number` takes the type of `x`.
Value* compare(Builder& b, std::string_view op, Value* x, double number);

/// Whether the value is a small integer tensor that is known to hold nothing below zero, as shapes do.
bool is_non_negative(const Value* x);

/// Python's // and %, for integers and floats: the remainder has the divisor's sign.
Value* floor_divide(Builder& b, Value* dividend, Value* divisor);
Value* floor_modulo(Builder& b, Value* dividend, Value* divisor);
/// floor_divide() that takes the remainder off first, so a quotient that rounds up to a whole number isn't taken for
/// it.
Value* floored_quotient(Builder& b, Value* x, Value* y);
/// C's / and %, for integers and floats: the remainder has the dividend's sign.
Value* truncated_divide(Builder& b, Value* dividend, Value* divisor);
Value* truncated_modulo(Builder& b, Value* dividend, Value* divisor);

/// x to the power of y, which is exact for integers too.
Value* raised(Builder& b, Value* x, Value* y);
/// Of floats. A half goes to the even neighbour.
Value* rounded_to(Builder& b, Value* x, int64_t decimals);

/// Exact at the powers of the base, which matters to a Floor or Ceil after it.
Value* logarithm(Builder& b, Value* x, int base);

/// These two stay accurate near zero, which is what they are for.
Value* log_one_plus(Builder& b, Value* x);
Value* exp_minus_one(Builder& b, Value* x);
/// True of -0 too.
Value* has_minus_sign(Builder& b, Value* x);
/// C's atan2, with its results for zeros of either sign and for infinities.
Value* arc_tangent(Builder& b, Value* y, Value* x);
Value* clipped(Builder& b, Value* x, double low, double high);
/// log(1 + exp(beta * x)) / beta, but x where beta * x is beyond the threshold.
Value* softplus_of(Builder& b, Value* x, double beta, double threshold);
Value* is_finite(Builder& b, Value* x);

}  // namespace netgraft
