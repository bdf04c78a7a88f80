// What a layer's float32 weights say of the size of its results. They are read once, in pieces.
#pragma once

#include "ir/tensor.hpp"

namespace netgraft {

/// Infinity and NaN count as 0.
struct ChannelSums {
  Reals sums;
  Reals squares;
  /// The largest magnitude in any channel.
  double greatest = 0;
};

/// Element i belongs to the channel `i / run % channels`. Both numbers must be positive.
ChannelSums channel_sums(const Tensor& floats, int64_t channels, int64_t run);

}  // namespace netgraft
