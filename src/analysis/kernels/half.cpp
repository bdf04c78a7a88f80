// All of this works on bit patterns, without branches, so that it vectorises on any processor.
#include "analysis/kernels/half.hpp"

#include <algorithm>
#include <bit>
#include <mutex>

namespace netgraft {
namespace {

constexpr int32_t kMagnitude = 0x7fffffff;
constexpr int32_t kInfinity = 0x7f800000;

/// The compiler won't turn a choice into vector code if one side computes with floats.
int32_t choose(bool first, int32_t a, int32_t b) { return b ^ ((a ^ b) & -static_cast<int32_t>(first)); }

uint16_t to_float16(int32_t bits) {
  constexpr int32_t kLargest = std::bit_cast<int32_t>(65504.0F);
  constexpr int32_t kSmallestNormal = std::bit_cast<int32_t>(0x1p-14F);
  constexpr int32_t kExponentShift = (127 - 15) << 23;
  const int32_t magnitude = bits & kMagnitude;
  const int32_t finite = std::min(magnitude, kLargest);
  const int32_t normal = (finite - kExponentShift + 0xfff + ((finite >> 13) & 1)) >> 13;
  // Beside 0.5 a float32 has the spacing of float16's subnormals, so the addition does the rounding.
  const int32_t subnormal = std::bit_cast<int32_t>(std::bit_cast<float>(finite) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  const int32_t rounded = choose(magnitude < kSmallestNormal, subnormal, normal);
  const int32_t special = choose(magnitude == kInfinity, 0x7c00, 0x7e00);
  return static_cast<uint16_t>(choose(magnitude < kInfinity, rounded, special) | ((bits >> 16) & 0x8000));
}

uint16_t to_bfloat16(int32_t bits) {
  const int32_t magnitude = bits & kMagnitude;
  const int32_t finite = std::min(magnitude, 0x7f7f0000);
  const int32_t rounded = (finite + 0x7fff + ((finite >> 16) & 1)) >> 16;
  const int32_t special = choose(magnitude == kInfinity, 0x7f80, 0x7fc0);
  return static_cast<uint16_t>(choose(magnitude < kInfinity, rounded, special) | ((bits >> 16) & 0x8000));
}

template <typename Formula>
Tensor mapped_bits(const Tensor& floats, DType dtype, Formula formula) {
  const auto fill = [formula](char* __restrict out, auto operands, int64_t first, int64_t count) {
    const Bytes part = operands[0].part(first, count);
    const char* in = part.view.data();
    for (int64_t i = 0; i < count; ++i) store(out, i, formula(load<int32_t>(in, i)));
  };
  return Tensor::computed_in_parts(dtype, floats.shape(), {&floats, 1}, fill);
}

}  // namespace

Magnitudes magnitudes_of(const Tensor& floats, float floor) {
  Magnitudes found;
  std::mutex finding;
  floats.stream_in_parallel([&, above = std::bit_cast<int32_t>(floor)](std::string_view piece, uint64_t /*offset*/) {
    int32_t least = kInfinity;
    int32_t greatest = 0;
    for (size_t i = 0; i < piece.size() / sizeof(float); ++i) {
      const int32_t magnitude = load<int32_t>(piece.data(), i) & kMagnitude;
      least = std::min(least, choose(magnitude > above, magnitude, kInfinity));
      greatest = std::max(greatest, choose(magnitude < kInfinity, magnitude, 0));
    }
    if (least == kInfinity) return;
    const std::scoped_lock lock(finding);
    if (found.least == 0 || std::bit_cast<float>(least) < found.least) found.least = std::bit_cast<float>(least);
    found.greatest = std::max<double>(found.greatest, std::bit_cast<float>(greatest));
  });
  return found;
}

Tensor saturated(const Tensor& floats, float limit) {
  return mapped_bits(floats, DType::Float32, [most = std::bit_cast<int32_t>(limit)](int32_t bits) {
    const int32_t magnitude = bits & kMagnitude;
    return choose(magnitude < kInfinity, std::min(magnitude, most) | (bits & ~kMagnitude), bits);
  });
}

Tensor halved(const Tensor& floats, DType dtype) {
  if (dtype == DType::Float16) return mapped_bits(floats, dtype, [](int32_t bits) { return to_float16(bits); });
  return mapped_bits(floats, dtype, [](int32_t bits) { return to_bfloat16(bits); });
}

}  // namespace netgraft
