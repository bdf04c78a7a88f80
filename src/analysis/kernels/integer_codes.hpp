// Rounds a float32 matrix to small integers. Each column is cut into blocks, which have a scale of their own.
#pragma once

#include <optional>

#include "ir/tensor.hpp"

namespace netgraft {

struct CodeFormat {
  /// The codes go from `lowest` to `highest`. Those that start at 0 have zero points. Where there is one more below 0
  /// than above, the scale takes the sign that gives it to the largest weight.
  int lowest;
  int highest;
  /// In rows. The last block may be shorter.
  int64_t block;
  /// How many scales are tried for each block. With 1, no weight is clipped.
  int trials;
  /// The scales are rounded to it before the codes are chosen.
  DType scale_type = DType::Float32;

  bool has_zero_points() const { return lowest == 0; }
};

/// weight = (code - zero point) * scale
struct IntegerCodes {
  /// [rows, columns]: uint8 with zero points, and otherwise int8.
  Tensor codes;
  /// [blocks, columns]
  Tensor scales;
  Tensor zero_points;
};

/// The error in each row counts as much as its `importance`, which is guessed if it is empty. Nothing if a weight isn't
/// finite. A large matrix is shared out among threads. All processors give the same bytes.
std::optional<IntegerCodes> integer_codes(const Tensor& matrix, const CodeFormat& format,
                                          std::span<const float> importance);

/// Two bytes in one, the first in the low bits. An odd count gets a 0 at its end.
std::string packed_nibbles(std::string_view bytes);

}  // namespace netgraft
