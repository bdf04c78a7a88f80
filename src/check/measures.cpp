#include "check/measures.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "analysis/kernels/kernels.hpp"

namespace netgraft {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
constexpr double kMask = 1e30;
/// BERT's is -10,000, which bfloat16 rounds up a little.
constexpr double kHighestMask = -9900;
constexpr int64_t kPiece = 1 << 16;

Reals piece_of(const Tensor& tensor, int64_t first) {
  Reals values(std::min(kPiece, tensor.count() - first));
  decode(tensor.dtype(), tensor.part(first, std::ssize(values)).data(), values);
  return values;
}

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kUnbounded;
}

/// Apart from masks, which are huge, or else far below 0 and far from all other elements.
double scale_of(const Tensor& tensor) {
  constexpr double kGap = 100;
  double scale = 0;
  double least_mask = kUnbounded;
  double greatest_mask = 0;
  for (int64_t first = 0; first < tensor.count(); first += kPiece) {
    for (const double x : piece_of(tensor, first)) {
      if (std::isnan(x) || std::abs(x) >= kMask) continue;
      if (x > kHighestMask) {
        scale = std::max(scale, std::abs(x));
      } else {
        least_mask = std::min(least_mask, -x);
        greatest_mask = std::max(greatest_mask, -x);
      }
    }
  }
  return scale > 0 && least_mask > kGap * scale ? scale : std::max(scale, greatest_mask);
}

size_t decade_of(double share) {
  constexpr std::array kBounds{1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1};
  return share > 0 ? 1 + std::ranges::count_if(kBounds, [&](double bound) { return share >= bound; }) : 0;
}

}  // namespace

Statistics statistics_of(const Tensor& tensor) {
  Statistics result{.lowest = kUnbounded, .highest = -kUnbounded};
  double count = 0;
  double squares = 0;
  if (is_arithmetic(tensor.dtype())) {
    for (int64_t first = 0; first < tensor.count(); first += kPiece) {
      for (const double x : piece_of(tensor, first)) {
        if (!std::isfinite(x)) {
          ++result.non_finite;
          continue;
        }
        result.lowest = std::min(result.lowest, x);
        result.highest = std::max(result.highest, x);
        const double step = x - result.mean;
        result.mean += step / ++count;
        squares += step * (x - result.mean);
      }
    }
  }
  if (count == 0) return {.non_finite = result.non_finite};
  result.deviation = std::sqrt(squares / count);
  return result;
}

double Difference::error() const { return largest == 0 ? 0 : largest / scale; }

Difference difference_of(const Tensor& a, const Tensor& b) {
  const auto unpaired = [](std::string why) { return Difference{std::move(why), 1, kUnbounded, kUnbounded}; };
  if (a.shape() != b.shape()) return unpaired(fmt::format("the shapes differ: {} and {}", a.shape(), b.shape()));
  const bool are_numbers = is_arithmetic(a.dtype()) && is_arithmetic(b.dtype());
  if (are_numbers ? is_float(a.dtype()) != is_float(b.dtype()) : a.dtype() != b.dtype())
    return unpaired(fmt::format("the types differ: {} and {}", a.dtype(), b.dtype()));
  if (!are_numbers) return a == b ? Difference{.decades = {a.count()}} : unpaired("the contents differ");

  Difference result{.scale = std::max(scale_of(a), scale_of(b))};
  for (int64_t first = 0; first < a.count(); first += kPiece) {
    const Reals left = piece_of(a, first);
    const Reals right = piece_of(b, first);
    for (size_t i = 0; i < left.size(); ++i) {
      const bool are_masks = std::abs(left[i]) >= kMask && std::abs(left[i] - right[i]) < 1e-3 * std::abs(left[i]);
      double error = are_masks && std::isfinite(right[i]) ? 0 : distance(left[i], right[i]);
      // A lesser mask is held to the same share of its own size.
      const double mask = std::min(-left[i], -right[i]);
      if (mask > result.scale && mask < kMask) error *= result.scale / mask;
      if (error > result.largest) result.worst_element = first + static_cast<int64_t>(i);
      result.largest = std::max(result.largest, error);
      result.mean += error / static_cast<double>(a.count());
      ++result.decades[decade_of(error == 0 ? 0 : error / result.scale)];
    }
  }
  // A double can't tell large integers apart.
  const bool hides_a_difference = result.largest == 0 && is_integer(a.dtype()) && a.ints() != b.ints();
  return hides_a_difference ? unpaired("the contents differ") : result;
}

double largest_error_in_probabilities(const Tensor& a, const Tensor& b) {
  // Fewer elements lie between 0 and 1 by chance, and fewer slices are the weak channels of a feature map.
  constexpr int64_t kSmallestSlice = 8;
  constexpr int64_t kOneSliceIn = 8;
  const Reals left = a.reals();
  const Reals right = b.reals();
  const Ints strides = row_major_strides(a.shape());
  double largest = 0;
  for (const auto& [size, stride] : std::views::zip(a.shape(), strides)) {
    if (size < 2 || a.count() < size * kSmallestSlice) continue;
    Reals errors(size);
    for (int64_t i = 0; i < a.count(); ++i) {
      const auto [low, high] = std::minmax(left[i], right[i]);
      double& error = errors[i / stride % size];
      error = low >= 0 && high > 0 && high <= 1 ? std::max(error, high - low) : kUnbounded;
    }
    std::erase(errors, kUnbounded);
    if (std::ssize(errors) * kOneSliceIn >= size) largest = std::max(largest, std::ranges::max(errors));
  }
  return largest;
}

Reals absolute_errors(const Tensor& a, const Tensor& b) {
  Reals errors = a.reals();
  std::ranges::transform(errors, b.reals(), errors.begin(), distance);
  return errors;
}

}  // namespace netgraft
