// Dropout that is on, as in training. Some models keep it at inference too, on purpose.
#pragma once

#include "builder/builder.hpp"

namespace netgraft::torch {

/// True with probability `rate`, for each element of `x` or for each of its channels.
Value* dropout_mask(Builder& b, Value* x, double rate, bool by_channel = false);
/// Zeros where `is_dropped`, and the rest scaled up so that the mean stays.
Value* dropped_out(Builder& b, Value* x, Value* is_dropped, double rate);
inline Value* dropped_out(Builder& b, Value* x, double rate) {
  return dropped_out(b, x, dropout_mask(b, x, rate), rate);
}
/// The form for SELU, which keeps the variance too.
Value* alpha_dropped_out(Builder& b, Value* x, Value* is_dropped, double rate);

}  // namespace netgraft::torch
