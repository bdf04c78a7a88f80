// What quantised integers stand for. It is noted in a node's attributes, for each operand and result.
#pragma once

#include <optional>

#include "ir/attributes.hpp"

namespace netgraft::tflite {

/// real = scale * (code - zero point)
struct Scales {
  /// Scalars, vectors along `axis`, or with blocks tensors of the codes' rank. The zero points have the codes' type.
  Tensor scales;
  Tensor zero_points;
  int64_t axis = 0;
  int64_t block = 0;
  bool has_4_bits = false;

  bool operator==(const Scales&) const = default;
  bool is_uniform() const { return scales.rank() == 0; }
  /// For the codes after that transposition.
  Scales transposed(const Ints& permutation) const;
};

Scales uniform_scales(double scale, int64_t zero_point, DType codes = DType::Int8);

/// A `place` is "_input0" or "_output1".
std::string input_place(size_t index);
std::string output_place(size_t index);
void note_scales(Attributes& attributes, const std::string& place, const Scales& scales);
std::optional<Scales> noted_scales(const Attributes& attributes, const std::string& place);

/// The place of an integer LSTM's result before its projection.
inline constexpr const char* kHiddenPlace = "_hidden";

/// Further notes. The first is set on all nodes under --dequantize, and the others follow a place.
inline constexpr const char* kIsDequantized = "_is_dequantized";
inline constexpr const char* kTypeSuffix = ".type";
inline constexpr const char* kRankSuffix = ".rank";

}  // namespace netgraft::tflite
