#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "ir/tensor.hpp"

namespace netgraft {

/// The draws of numpy's RandomState, whose stream is frozen.
class NumpyRandom {
 public:
  explicit NumpyRandom(uint32_t seed) : bits_(seed) {}

  /// random_sample(), scaled as Polygraphy does it.
  Reals reals(int64_t count, double low, double high) {
    const double scale = std::isinf(high) ? high : std::isinf(low) ? low : high - low;
    const double shift = std::isinf(low) ? 0 : low;
    Reals values(count);
    for (double& value : values) {
      const uint64_t upper = bits_() >> 5;
      value = (static_cast<double>((upper << 26) | (bits_() >> 6)) * 0x1p-53 * scale) + shift;
    }
    return values;
  }

  /// randint(): masks each draw and rejects what is too large. Narrow types take several draws from one word.
  Ints integers(int64_t count, uint64_t low, uint64_t span, int type_width) {
    const int width = type_width == 64 && span <= UINT32_MAX ? 32 : type_width;
    const uint64_t mask = span == 0 ? 0 : UINT64_MAX >> std::countl_zero(span);
    uint64_t word = 0;
    int left = 0;
    const auto draw = [&] {
      if (left == 0) {
        word = bits_();
        if (width == 64) word = (word << 32) | bits_();
        left = std::max(32 / width, 1);
      } else {
        word >>= width;
      }
      --left;
      return word & mask;
    };
    Ints values(count);
    for (int64_t& value : values) {
      uint64_t offset = span == 0 ? 0 : draw();
      while (offset > span) offset = draw();
      value = static_cast<int64_t>(low + offset);
    }
    return values;
  }

 private:
  std::mt19937 bits_;
};

}  // namespace netgraft
