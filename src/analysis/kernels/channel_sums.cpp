#include "analysis/kernels/channel_sums.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <numeric>
#include "analysis/kernels/vectors.hpp"

namespace netgraft {
namespace {

/// Adds each element to a sum of its own, which vectorises. Returns the bits of the largest magnitude.
int32_t accumulate(const char* elements, int64_t count, float* __restrict sums, float* __restrict squares) {
  constexpr int32_t kMagnitude = 0x7fffffff;
  constexpr int32_t kInfinity = 0x7f800000;
  int32_t greatest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = load<int32_t>(elements, i);
    const int32_t finite = bits & -static_cast<int32_t>((bits & kMagnitude) < kInfinity);
    const auto x = std::bit_cast<float>(finite);
    sums[i] += x;
    squares[i] += x * x;
    greatest = std::max(greatest, finite & kMagnitude);
  }
  return greatest;
}

/// The same for elements that all go to one sum.
int32_t accumulate_run(const char* elements, int64_t count, float& sum, float& square) {
  constexpr int64_t kLanes = 64;
  std::array<float, kLanes> sums{};
  std::array<float, kLanes> squares{};
  int32_t greatest = 0;
  for (int64_t first = 0; first < count; first += kLanes) {
    const int64_t length = std::min(kLanes, count - first);
    greatest = std::max(greatest, accumulate(elements + (first * sizeof(float)), length, sums.data(), squares.data()));
  }
  sum += std::reduce(sums.begin(), sums.begin() + std::min(kLanes, count));
  square += std::reduce(squares.begin(), squares.begin() + std::min(kLanes, count));
  return greatest;
}

}  // namespace

ChannelSums channel_sums(const Tensor& floats, int64_t channels, int64_t run) {
  ChannelSums found{.sums = Reals(channels), .squares = Reals(channels)};
  std::mutex adding;
  floats.stream_in_parallel([&](std::string_view piece, uint64_t offset) {
    const auto first = static_cast<int64_t>(offset / sizeof(float));
    const auto count = static_cast<int64_t>(piece.size() / sizeof(float));
    // These start at the piece's first channel.
    const int64_t touched = std::min(channels, (count / run) + 2);
    std::vector<float> sums(touched);
    std::vector<float> squares(touched);
    int32_t greatest = 0;
    for (int64_t done = 0, index = 0; done < count; index = (index + 1) % channels) {
      const char* elements = piece.data() + (done * sizeof(float));
      const int64_t length = std::min(count - done, run == 1 ? channels : run - ((first + done) % run));
      greatest = std::max(greatest, vectorized([&] {
                            if (run == 1) return accumulate(elements, length, sums.data(), squares.data());
                            return accumulate_run(elements, length, sums[index], squares[index]);
                          }));
      done += length;
    }
    const std::scoped_lock lock(adding);
    for (int64_t i = 0, channel = first / run % channels; i < touched; ++i) {
      found.sums[channel] += sums[i];
      found.squares[channel] += squares[i];
      if (++channel == channels) channel = 0;
    }
    found.greatest = std::max<double>(found.greatest, std::bit_cast<float>(greatest));
  });
  return found;
}

}  // namespace netgraft
