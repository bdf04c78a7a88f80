#include "analysis/kernels/integer_codes.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "analysis/kernels/vectors.hpp"
#include "platform/system.hpp"

namespace netgraft {
namespace {

constexpr int64_t kFloatLanes = 8;
/// They are passed by reference, since the ABI for them depends on the processor.
using Floats = float __attribute__((vector_size(kFloatLanes * sizeof(float)), aligned(4)));

/// Adding it and taking it off again rounds to a whole number.
constexpr float kRounder = 0x1.8p23F;
constexpr float kSmallestScale = 1e-30F;

template <typename T>
void round_and_clip(T& steps, const T& least, const T& most) {
  steps = (steps + kRounder) - kRounder;
  steps = steps < most ? steps : most;
  steps = steps > least ? steps : least;
}

/// Chooses the scale of one block after another.
class ScaleSearch {
 public:
  explicit ScaleSearch(const CodeFormat& format)
      : format_(format), is_lopsided_(-format.lowest > format.highest), steps_(format.block), weighted_(format.block) {
    const Floats trials{0, 1, 2, 3, 4, 5, 6, 7};
    shares_ = (is_lopsided_ ? 1.1F : 1.04F) - (trials * (0.26F / 7));
    inverse_shares_ = 1 / shares_;
  }

  /// Returns whether all weights are finite.
  bool choose(const char* weights, const float* importance, int64_t count) {
    if (!find_range(weights, count)) return false;
    const float reach = format_.has_zero_points() ? high_ - low_ : std::max(high_, -low_);
    if (!std::isfinite(reach)) return false;
    scale = (reach / static_cast<float>(std::max(format_.highest, -format_.lowest))) + kSmallestScale;
    if (is_lopsided_ && high_ > -low_) scale = -scale;
    if (format_.searches) improve(weights, importance, count);
    if (format_.scale_type == DType::Float16)
      scale = std::copysign(static_cast<float>(static_cast<_Float16>(std::max(std::abs(scale), 0x1p-24F))), scale);
    return true;
  }

  float scale = 0;
  float zero_point = 0;

 private:
  /// It includes 0.
  bool find_range(const char* weights, int64_t count) {
    Floats low{};
    Floats high{};
    Floats poison{};
    const auto include = [&](const Floats& w) {
      low = w < low ? w : low;
      high = w > high ? w : high;
      poison += w * 0;
    };
    int64_t done = 0;
    for (Floats w; done + kFloatLanes <= count; done += kFloatLanes) {
      std::memcpy(&w, weights + (done * sizeof(float)), sizeof w);
      include(w);
    }
    for (; done < count; ++done) include(Floats{} + load<float>(weights, done));
    const auto fold = [&](auto move) {
      Floats lows = low;
      Floats highs = high;
      Floats poisons = poison;
      move(lows), move(highs), move(poisons);
      low = lows < low ? lows : low;
      high = highs > high ? highs : high;
      poison += poisons;
    };
    fold([](Floats& x) { x = __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3); });
    fold([](Floats& x) { x = __builtin_shufflevector(x, x, 2, 3, 0, 1, 6, 7, 4, 5); });
    fold([](Floats& x) { x = __builtin_shufflevector(x, x, 1, 0, 3, 2, 5, 4, 7, 6); });
    low_ = low[0];
    high_ = high[0];
    return poison[0] == 0;
  }

  /// Each lane rounds with a scale of its own, and then fits a scale to its codes by least squares. The fit that
  /// explains most of the weights' squares wins. Sums are in steps of the plain scale, so that they stay in range.
  void improve(const char* weights, const float* importance, int64_t count) {
    const float inverse = 1 / scale;
    float* __restrict steps = steps_.data();
    float* __restrict weighted = weighted_.data();
    for (int64_t i = 0; i < count; ++i) {
      steps[i] = load<float>(weights, i) * inverse;
      weighted[i] = steps[i] * importance[i];
    }
    Floats least = Floats{} + static_cast<float>(format_.lowest);
    Floats most = Floats{} + static_cast<float>(format_.highest);
    Floats zeros{};
    if (format_.has_zero_points()) {
      zeros = (most / 2) - ((high_ + low_) / 2 * inverse * inverse_shares_);
      round_and_clip(zeros, least, most);
      least -= zeros;
      most -= zeros;
    }
    // Two sums of each kind, so that no addition waits for the one before.
    Floats products{};
    Floats squares{};
    Floats odd_products{};
    Floats odd_squares{};
    const auto add = [&](int64_t i, Floats& product_sum, Floats& square_sum) {
      Floats codes = steps[i] * inverse_shares_;
      round_and_clip(codes, least, most);
      product_sum += codes * weighted[i];
      square_sum += codes * codes * importance[i];
    };
    for (int64_t i = 0; i + 1 < count; i += 2) {
      add(i, products, squares);
      add(i + 1, odd_products, odd_squares);
    }
    if (count % 2 != 0) add(count - 1, products, squares);
    products += odd_products;
    squares += odd_squares;

    const Floats fits = squares > 0 ? products / squares : shares_;
    const Floats explained = products * fits;
    int best = 0;
    float most_explained = explained[0];
    for (int lane = 1; lane < kFloatLanes; ++lane) {
      best += (lane - best) * static_cast<int>(explained[lane] > most_explained);
      most_explained = std::max(most_explained, float{explained[lane]});
    }
    scale *= fits[best];
    zero_point = zeros[best];
  }

  CodeFormat format_;
  bool is_lopsided_;
  Floats shares_;
  Floats inverse_shares_;
  std::vector<float> steps_;
  std::vector<float> weighted_;
  float low_ = 0;
  float high_ = 0;
};

/// Whole rows that together fit the cache.
int64_t rows_of_task(int64_t columns) {
  constexpr int64_t kRowsTogether = 16;
  return kRowsTogether * std::max<int64_t>(1, 4096 / columns);
}

/// Training gives a channel with outlying activations unusually large or small weights, so such a column counts more.
std::vector<float> guessed_importance(const Tensor& matrix) {
  constexpr int64_t kMostSamples = 512;
  const int64_t rows = std::min(matrix.shape()[0], kMostSamples);
  const int64_t columns = matrix.shape()[1];
  std::vector<float> sizes(columns, kSmallestScale);
  for (int64_t first = 0; first < rows; first += rows_of_task(columns)) {
    const int64_t height = std::min(rows_of_task(columns), rows - first);
    const Bytes weights = matrix.part(first * columns, height * columns);
    vectorized([=, in = weights.data(), sums = sizes.data()] {
      for (int64_t row = 0; row < height; ++row) {
        for (int64_t i = 0; i < columns; ++i) sums[i] += std::abs(load<float>(in, (row * columns) + i));
      }
    });
  }
  std::ranges::replace_if(sizes, [](float size) { return !std::isfinite(size); }, kSmallestScale);
  std::vector<float> sorted = sizes;
  std::ranges::nth_element(sorted, sorted.begin() + (columns / 2));
  for (float& size : sizes) {
    const float oddness = std::log(std::clamp(size / sorted[columns / 2], 0.5F, 2.0F));
    size = 1 + (32 * oddness * oddness);
  }
  return sizes;
}

void round_run(char* __restrict out, const char* weights, int64_t count, float scale, int zero_point, int offset,
               const CodeFormat& format) {
  const float inverse = 1 / scale;
  const auto least = static_cast<float>(format.lowest - zero_point);
  const auto most = static_cast<float>(format.highest - zero_point);
  for (int64_t i = 0; i < count; ++i) {
    const float steps = std::min(std::max(load<float>(weights, i) * inverse, least), most);
    // The low bits of this sum are the rounded number.
    out[i] = static_cast<char>(std::bit_cast<int32_t>(steps + kRounder) + zero_point + offset);
  }
}

void pack_pairs(char* __restrict out, const char* bytes, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const auto pair = load<uint16_t>(bytes, i);
    out[i] = static_cast<char>((pair & 0x0f) | ((pair >> 4) & 0xf0));
  }
}

/// Each row of the result has `length` codes, with `offset` added.
Tensor rounded_matrix(const Tensor& matrix, const BlockScales& chosen, const CodeFormat& format, int64_t length,
                      int offset) {
  const int64_t columns = matrix.shape()[1];
  const int64_t blocks = chosen.scales.shape()[1];
  const auto fill = [=](char* out, std::span<const Tensor> operands, int64_t first, int64_t count) {
    const int64_t first_row = first / length;
    const int64_t height = ((first + count - 1) / length) + 1 - first_row;
    const Bytes weights = operands[0].part(first_row * columns, height * columns);
    const Bytes scales = operands[1].part(first_row * blocks, height * blocks);
    const Bytes zeros = operands.size() > 2 ? operands[2].part(first_row * blocks, height * blocks) : Bytes();
    std::string codes(height * length, static_cast<char>(offset));
    vectorized([&, all = codes.data()] {
      for (int64_t row = 0; row < height; ++row) {
        for (int64_t start = 0, index = row * blocks; start < columns; start += format.block, ++index) {
          round_run(all + (row * length) + start, weights.data() + (((row * columns) + start) * sizeof(float)),
                    std::min(format.block, columns - start), load<float>(scales.data(), index),
                    zeros.size() > 0 ? load<uint8_t>(zeros.data(), index) : 0, offset, format);
        }
      }
    });
    codes.copy(out, count, first - (first_row * length));
  };
  std::vector<Tensor> operands{matrix, chosen.scales};
  if (chosen.zero_points) operands.push_back(*chosen.zero_points);
  const DType dtype = format.lowest + offset < 0 ? DType::Int8 : DType::UInt8;
  return Tensor::computed_in_parts(dtype, {matrix.shape()[0], length}, operands, fill);
}

}  // namespace

std::optional<BlockScales> choose_scales(const Tensor& matrix, const CodeFormat& format,
                                         std::span<const float> importance) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  const int64_t blocks = (columns + format.block - 1) / format.block;
  const Tensor ready = matrix.ready_for_parts();
  std::vector<float> guessed;
  if (importance.empty())
    importance = guessed = format.searches ? guessed_importance(ready) : std::vector(columns, 1.0F);

  std::string scales(rows * blocks * sizeof(float), 0);
  std::string zero_points(format.has_zero_points() ? rows * blocks : 0, 0);
  std::atomic<bool> is_finite = true;
  const auto run_task = [&](size_t task) {
    const int64_t first = static_cast<int64_t>(task) * rows_of_task(columns);
    const int64_t height = std::min(rows_of_task(columns), rows - first);
    const Bytes weights = ready.part(first * columns, height * columns);
    ScaleSearch search(format);
    vectorized([&] {
      for (int64_t row = 0; row < height; ++row) {
        for (int64_t start = 0, index = (first + row) * blocks; start < columns; start += format.block, ++index) {
          const char* block = weights.data() + (((row * columns) + start) * sizeof(float));
          if (!search.choose(block, &importance[start], std::min(format.block, columns - start))) is_finite = false;
          store(scales.data(), index, search.scale);
          if (format.has_zero_points()) zero_points[index] = static_cast<char>(search.zero_point);
        }
      }
    });
  };
  const int64_t tasks = (rows + rows_of_task(columns) - 1) / rows_of_task(columns);
  if (matrix.byte_size() > kLargestParallelTensor) {
    parallel_for(tasks, run_task);
  } else {
    for (int64_t task = 0; task < tasks; ++task) run_task(task);
  }
  if (!is_finite) return std::nullopt;
  BlockScales chosen{.scales = Tensor::owning(DType::Float32, {rows, blocks}, std::move(scales))};
  if (format.has_zero_points())
    chosen.zero_points = Tensor::owning(DType::UInt8, {rows, blocks}, std::move(zero_points));
  return chosen;
}

Tensor integer_codes(const Tensor& matrix, const BlockScales& scales, const CodeFormat& format) {
  return rounded_matrix(matrix, scales, format, matrix.shape()[1], 0);
}

Tensor unsigned_padded_codes(const Tensor& matrix, const BlockScales& scales, const CodeFormat& format) {
  return rounded_matrix(matrix, scales, format, scales.scales.shape()[1] * format.block, format.highest + 1);
}

Tensor packed_nibbles(const Tensor& bytes, DType dtype, Ints shape) {
  const int64_t per_element = bit_width(dtype) / 4;
  const auto fill = [per_element](char* out, std::span<const Tensor> operands, int64_t first, int64_t count) {
    const Bytes source = operands[0].part(first * per_element, count * per_element);
    vectorized([&] { pack_pairs(out, source.data(), source.size() / 2); });
    if (source.size() % 2 != 0) out[source.size() / 2] = static_cast<char>(source.view.back() & 0x0f);
  };
  return Tensor::computed_in_parts(dtype, std::move(shape), {&bytes, 1}, fill);
}

}  // namespace netgraft
