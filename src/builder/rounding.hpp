// Rounding where frameworks and ONNX part: at numbers that lie halfway between two others.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// C's round(), of floats: a half goes away from zero.
Value* rounded_away(Builder& b, Value* x);

/// Whether elements of `x` are likely to lie halfway between two multiples of `step`, as stored numbers and averages of
/// quantised ones do. The last bit then decides the level, so QuantizeLinear must be given the source's own rounding.
/// A layer's sums of products don't lie there, and are best left next to QuantizeLinear, which runtimes fuse with them.
bool often_lies_on_half(const Value* x, const Value* step);

/// If `x` is the average of small windows, the same with each added up from its first element to its last, as PyTorch
/// and Paddle do. Runtimes take another order, and so get other last bits.
Value* with_ordered_sums(Builder& b, Value* x);

}  // namespace netgraft
