// Rounds a float32 matrix to small integers. Each row is cut into blocks, which have a scale of their own.
#pragma once

#include <optional>

#include "ir/tensor.hpp"

namespace netgraft {

struct CodeFormat {
  /// The codes go from `lowest` to `highest`. Those that start at 0 have zero points. Where there is one more below 0
  /// than above, the scale takes the sign that gives it to the largest weight.
  int lowest;
  int highest;
  /// The last block of a row may be shorter.
  int64_t block;
  /// Whether several scales are tried for each block. Otherwise no weight is clipped.
  bool searches;
  /// The scales are rounded to it before the codes are chosen.
  DType scale_type = DType::Float32;

  bool has_zero_points() const { return lowest == 0; }
};

/// weight = (code - zero point) * scale. Both are [rows, blocks].
struct BlockScales {
  Tensor scales;
  std::optional<Tensor> zero_points;
};

/// The error in each column counts as much as its `importance`, which is guessed if it is empty. Nothing if a weight
/// isn't finite. A large matrix is shared out among threads. All processors give the same bytes.
std::optional<BlockScales> choose_scales(const Tensor& matrix, const CodeFormat& format,
                                         std::span<const float> importance);

/// Deferred, like the next two. They are uint8 with zero points, and otherwise int8.
Tensor integer_codes(const Tensor& matrix, const BlockScales& scales, const CodeFormat& format);
/// Signed codes moved up by half their range, to uint8, with each row filled up to whole blocks.
Tensor unsigned_padded_codes(const Tensor& matrix, const BlockScales& scales, const CodeFormat& format);
/// Two bytes in one, the first in the low bits. `dtype` has 4 bits, or is UInt8 with half the elements.
Tensor packed_nibbles(const Tensor& bytes, DType dtype, Ints shape);

}  // namespace netgraft
