#include "analysis/kernels/integer_codes.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "analysis/kernels/vectors.hpp"
#include "platform/system.hpp"

namespace netgraft {
namespace {

/// Each lane is a column, so no sum crosses lanes.
constexpr int64_t kColumnLanes = 8;
using Floats = float __attribute__((vector_size(kColumnLanes * sizeof(float)), aligned(4)));
using Integers = int32_t __attribute__((vector_size(kColumnLanes * sizeof(int32_t))));
using Codes = uint8_t __attribute__((vector_size(kColumnLanes)));

/// Adding it and taking it off again rounds to a whole number.
constexpr float kRounder = 0x1.8p23F;
constexpr float kSmallestScale = 1e-30F;

/// One block of eight columns. Vectors are passed by reference, since the ABI for them depends on the processor.
class ColumnBlock {
 public:
  ColumnBlock(const CodeFormat& format, const float* weights, const float* importance, int64_t rows)
      : format_(format), weights_(weights), importance_(importance), rows_(rows) {}

  /// Returns whether all weights are finite.
  bool choose_scales() {
    Floats low{};
    Floats high{};
    Floats poison{};
    for (int64_t row = 0; row < rows_; ++row) {
      const Floats& w = at(row);
      low = w < low ? w : low;
      high = w > high ? w : high;
      poison += w * 0;
    }
    const Floats reach = format_.has_zero_points() ? high - low : (high > -low ? high : -low);
    poison += reach * 0;
    Floats plain = (reach / static_cast<float>(std::max(format_.highest, -format_.lowest))) + kSmallestScale;
    const bool is_lopsided = -format_.lowest > format_.highest;
    if (is_lopsided) plain = high > -low ? -plain : plain;
    const float widest = is_lopsided ? 1.1F : 1.04F;
    const Floats centre = (high + low) / 2;
    scales = plain;
    Floats best = zero_points - 1;
    for (int trial = 0; format_.trials > 1 && trial < format_.trials; ++trial) {
      const float share = widest - (0.26F * static_cast<float>(trial) / static_cast<float>(format_.trials - 1));
      try_scales(plain * share, centre, best);
    }
    for (int64_t lane = 0; lane < kColumnLanes; ++lane) {
      if (poison[lane] != 0) return false;
    }
    if (format_.scale_type == DType::Float16) round_scales_to_float16();
    return true;
  }

  void write_codes(char* out, int64_t pitch, int64_t columns) const {
    const Floats inverse = 1 / scales;
    for (int64_t row = 0; row < rows_; ++row) {
      Floats steps = at(row) * inverse;
      round_and_clip(steps, zero_points);
      const Codes codes = __builtin_convertvector(__builtin_convertvector(steps + zero_points, Integers), Codes);
      if (columns == kColumnLanes) {
        std::memcpy(out + (row * pitch), &codes, sizeof codes);
      } else {
        std::memcpy(out + (row * pitch), &codes, columns);
      }
    }
  }

  Floats scales{};
  Floats zero_points{};

 private:
  const Floats& at(int64_t row) const { return *reinterpret_cast<const Floats*>(weights_ + (row * kColumnLanes)); }

  void round_and_clip(Floats& steps, const Floats& zeros) const {
    const Floats most = static_cast<float>(format_.highest) - zeros;
    const Floats least = static_cast<float>(format_.lowest) - zeros;
    steps = (steps + kRounder) - kRounder;
    steps = steps < most ? steps : most;
    steps = steps > least ? steps : least;
  }

  /// Rounds with these scales, and then fits scales to the codes by least squares. `best` is how much of the weights'
  /// squares the best fit so far explains. Sums are in steps of `tried`, so that they neither overflow nor underflow.
  void try_scales(const Floats& tried, const Floats& centre, Floats& best) {
    const Floats inverse = 1 / tried;
    Floats zeros{};
    if (format_.has_zero_points()) {
      Floats middle = (static_cast<float>(format_.highest) / 2) - (centre * inverse);
      round_and_clip(middle, zeros);
      zeros = middle;
    }
    Floats products{};
    Floats squares{};
    for (int64_t row = 0; row < rows_; ++row) {
      const Floats exact = at(row) * inverse;
      Floats steps = exact;
      round_and_clip(steps, zeros);
      const Floats weighted = steps * importance_[row];
      products += weighted * exact;
      squares += weighted * steps;
    }
    if (unit_[0] == 0) unit_ = tried;
    const Floats fit = squares > 0 ? products / squares : 1;
    const Floats relative = tried / unit_;
    const Floats explained = products * fit * relative * relative;
    scales = explained > best ? tried * fit : scales;
    zero_points = explained > best ? zeros : zero_points;
    best = explained > best ? explained : best;
  }

  void round_scales_to_float16() {
    for (int64_t lane = 0; lane < kColumnLanes; ++lane) {
      const float size = std::max(std::abs(scales[lane]), 0x1p-24F);
      scales[lane] = std::copysign(static_cast<float>(static_cast<_Float16>(size)), scales[lane]);
    }
  }

  const CodeFormat& format_;
  const float* weights_;
  const float* importance_;
  int64_t rows_;
  Floats unit_{};
};

/// Training gives a channel with outlying activations unusually large or small weights, so such a row counts more.
std::vector<float> guessed_importance(const Bytes& weights, int64_t rows, int64_t columns) {
  constexpr int64_t kMostSamples = 512;
  std::vector<float> sizes(rows, kSmallestScale);
  vectorized([&] {
    for (int64_t row = 0; row < rows; ++row) {
      Floats sums{};
      for (int64_t column = 0; column + kColumnLanes <= std::min(columns, kMostSamples); column += kColumnLanes) {
        Floats w;
        std::memcpy(&w, weights.data() + (((row * columns) + column) * sizeof(float)), sizeof w);
        sums += w < 0 ? -w : w;
      }
      for (int64_t lane = 0; lane < kColumnLanes; ++lane) sizes[row] += sums[lane];
      if (!std::isfinite(sizes[row])) sizes[row] = kSmallestScale;
    }
  });
  std::vector<float> sorted = sizes;
  std::ranges::nth_element(sorted, sorted.begin() + (rows / 2));
  for (float& size : sizes) {
    const float oddness = std::log(std::clamp(size / sorted[rows / 2], 0.5F, 2.0F));
    size = 1 + (32 * oddness * oddness);
  }
  return sizes;
}

Tensor tensor_of(DType dtype, Ints shape, std::string content) {
  return Tensor::from_bytes(dtype, std::move(shape), Bytes::owning(std::move(content)));
}

}  // namespace

std::optional<IntegerCodes> integer_codes(const Tensor& matrix, const CodeFormat& format,
                                          std::span<const float> importance) {
  constexpr int64_t kColumnsOfTask = 1024;
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  const int64_t blocks = (rows + format.block - 1) / format.block;
  const int64_t tasks_of_block = (columns + kColumnsOfTask - 1) / kColumnsOfTask;
  const Bytes weights = matrix.bytes();
  std::vector<float> guessed;
  if (importance.empty()) importance = guessed = guessed_importance(weights, rows, columns);

  std::string codes(rows * columns, 0);
  std::string scales(blocks * columns * sizeof(float), 0);
  std::string zero_points(blocks * columns, 0);
  std::atomic<bool> is_finite = true;
  const auto run_task = [&](size_t task) {
    const int64_t block = static_cast<int64_t>(task) / tasks_of_block;
    const int64_t first_column = static_cast<int64_t>(task) % tasks_of_block * kColumnsOfTask;
    const int64_t first_row = block * format.block;
    const int64_t height = std::min(format.block, rows - first_row);
    std::vector<float> strip(height * kColumnLanes);
    vectorized([&] {
      for (int64_t column = first_column; column < std::min(columns, first_column + kColumnsOfTask);
           column += kColumnLanes) {
        const int64_t width = std::min(kColumnLanes, columns - column);
        const int64_t start = (first_row * columns) + column;
        for (int64_t row = 0; row < height; ++row) {
          const char* source = weights.data() + ((start + (row * columns)) * sizeof(float));
          if (width == kColumnLanes) {
            std::memcpy(&strip[row * kColumnLanes], source, sizeof(Floats));
          } else {
            std::memcpy(&strip[row * kColumnLanes], source, width * sizeof(float));
          }
        }
        ColumnBlock part(format, strip.data(), &importance[first_row], height);
        if (!part.choose_scales()) {
          is_finite = false;
          return;
        }
        part.write_codes(&codes[start], columns, width);
        for (int64_t lane = 0; lane < width; ++lane) {
          store(scales.data(), (block * columns) + column + lane, float{part.scales[lane]});
          zero_points[(block * columns) + column + lane] = static_cast<char>(part.zero_points[lane]);
        }
      }
    });
  };
  if (matrix.byte_size() > kLargestParallelTensor) {
    parallel_for(blocks * tasks_of_block, run_task);
  } else {
    for (int64_t task = 0; task < blocks * tasks_of_block; ++task) run_task(task);
  }
  if (!is_finite) return std::nullopt;
  return IntegerCodes{
      .codes = tensor_of(format.has_zero_points() ? DType::UInt8 : DType::Int8, matrix.shape(), std::move(codes)),
      .scales = tensor_of(DType::Float32, {blocks, columns}, std::move(scales)),
      .zero_points = tensor_of(DType::UInt8, {blocks, columns}, std::move(zero_points))};
}

std::string packed_nibbles(std::string_view bytes) {
  std::string packed((bytes.size() + 1) / 2, 0);
  char* out = packed.data();
  vectorized([=] {
    for (size_t i = 0; i < bytes.size() / 2; ++i) {
      const auto pair = load<uint16_t>(bytes.data(), i);
      out[i] = static_cast<char>(pair | (pair >> 4));
    }
  });
  if (bytes.size() % 2 != 0) packed.back() = bytes.back();
  return packed;
}

}  // namespace netgraft
