// All of this works on bit patterns, without branches, so that it vectorises on any processor.
#include "analysis/kernels/half.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <mutex>
#include "analysis/kernels/vectors.hpp"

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

int32_t from_float16(uint16_t bits) {
  const int32_t magnitude = (bits & 0x7fff) << 13;
  // The factor moves the exponent, and makes subnormal numbers normal.
  const auto finite = std::bit_cast<int32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  return choose(magnitude < (0x7c00 << 13), finite, magnitude | kInfinity) | ((bits & 0x8000) << 16);
}

template <typename Bits = int32_t, typename Formula>
void map_bits(char* __restrict out, const char* in, int64_t count, Formula formula) {
  for (int64_t i = 0; i < count; ++i) store(out, i, formula(load<Bits>(in, i)));
}

#ifdef __x86_64__
/// Returns how many it has done. The processor would round large numbers to infinity, and keep a NaN's payload.
[[gnu::target("avx2,f16c")]] int64_t round_with_f16c(char* out, const char* in, int64_t count) {
  using Lanes = int32_t __attribute__((vector_size(32)));
  constexpr int32_t kLargest = std::bit_cast<int32_t>(65504.0F);
  constexpr int32_t kQuietNan = 0x7fc00000;
  int64_t done = 0;
  for (; done + 8 <= count; done += 8) {
    Lanes bits;
    std::memcpy(&bits, in + (done * sizeof(float)), sizeof bits);
    const Lanes magnitude = bits & kMagnitude;
    const Lanes finite = magnitude < kLargest ? magnitude : kLargest;
    const Lanes special = magnitude == kInfinity ? magnitude : kQuietNan;
    const Lanes tamed = (magnitude < kInfinity ? finite : special) | (bits ^ magnitude);
    store(out, done / 8, _mm256_cvtps_ph(reinterpret_cast<__m256>(tamed), _MM_FROUND_TO_NEAREST_INT));
  }
  return done;
}
#endif

void round_to_float16(char* out, const char* in, int64_t count) {
  int64_t done = 0;
#ifdef __x86_64__
  if (has_avx2()) done = round_with_f16c(out, in, count);
#endif
  map_bits(out + (done * sizeof(uint16_t)), in + (done * sizeof(float)), count - done,
           [](int32_t bits) { return to_float16(bits); });
}

/// `loop` takes the result, the floats and their number.
template <typename Loop>
Tensor mapped_floats(const Tensor& floats, DType dtype, Loop loop) {
  const auto fill = [loop](char* out, auto operands, int64_t first, int64_t count) {
    loop(out, operands[0].part(first, count).data(), count);
  };
  return Tensor::computed_in_parts(dtype, floats.shape(), {&floats, 1}, fill);
}

template <typename Formula>
Tensor mapped_bits(const Tensor& floats, DType dtype, Formula formula) {
  return mapped_floats(floats, dtype, [formula](char* out, const char* in, int64_t count) {
    vectorized([=] { map_bits(out, in, count, formula); });
  });
}

/// The bits of the least magnitude that is above a floor, and of the greatest finite one.
std::pair<int32_t, int32_t> extreme_bits(std::string_view floats, int32_t above) {
  int32_t least = kInfinity;
  int32_t greatest = 0;
  for (size_t i = 0; i < floats.size() / sizeof(float); ++i) {
    const int32_t magnitude = load<int32_t>(floats.data(), i) & kMagnitude;
    least = std::min(least, choose(magnitude > above, magnitude, kInfinity));
    greatest = std::max(greatest, choose(magnitude < kInfinity, magnitude, 0));
  }
  return {least, greatest};
}

}  // namespace

Magnitudes magnitudes_of(const Tensor& floats, float floor) {
  Magnitudes found;
  std::mutex finding;
  floats.stream_in_parallel([&, above = std::bit_cast<int32_t>(floor)](std::string_view piece, uint64_t /*offset*/) {
    const auto [least, greatest] = vectorized([=] { return extreme_bits(piece, above); });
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
  const Tensor result = dtype == DType::Float16
                            ? mapped_floats(floats, dtype, round_to_float16)
                            : mapped_bits(floats, dtype, [](int32_t bits) { return to_bfloat16(bits); });
  const auto original = floats.untransposed();
  return original ? result.as_transposition_of(halved(*original, dtype)) : result;
}

Tensor doubled(const Tensor& halves) {
  const auto widen_with = [&](auto formula) {
    return mapped_floats(halves, DType::Float32, [formula](char* out, const char* in, int64_t count) {
      vectorized([=] { map_bits<uint16_t>(out, in, count, formula); });
    });
  };
  const Tensor result = halves.dtype() == DType::Float16 ? widen_with([](uint16_t bits) { return from_float16(bits); })
                                                         : widen_with([](uint16_t bits) { return bits << 16; });
  const auto original = halves.untransposed();
  return original ? result.as_transposition_of(doubled(*original)) : result;
}

}  // namespace netgraft
