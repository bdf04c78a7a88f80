// The sizes of constants, and of the sums of products that layers make with them.
#include <cmath>
#include <numeric>

#include "analysis/equation.hpp"
#include "analysis/kernels/channel_sums.hpp"
#include "analysis/kernels/half.hpp"
#include "analysis/operands.hpp"
#include "passes/precision/patterns.hpp"
#include "passes/precision/ranges.hpp"

namespace netgraft::precision {
namespace {

const Tensor* floats_in(const Value* value) {
  if (value == nullptr) return nullptr;
  const auto& content = value->constant ? value->constant : value->default_value;
  return content && content->dtype() == DType::Float32 && content->count() > 0 ? &*content : nullptr;
}

/// The axes of a layer's weights that stand for the channels of its result and of its input.
struct Axes {
  int64_t output;
  int64_t input;
};

std::optional<Axes> axes_of(const Node& node, size_t index, const Tensor& weights) {
  if (index == 1 && weights.rank() > 2) {
    if (node.is("Conv") || node.is("DeformConv")) return Axes{0, 1};
    if (node.is("ConvTranspose") && node.attributes.integer("group", 1) == 1) return Axes{1, 0};
  }
  if (index > 1 || weights.rank() != 2 || (!node.is("MatMul") && !node.is("Gemm"))) return std::nullopt;
  const bool is_transposed = node.attributes.flag(index == 0 ? "transA" : "transB");
  return (index == 1) == is_transposed ? Axes{0, 1} : Axes{1, 0};
}

ChannelSums sums_along(const Tensor& weights, int64_t axis) {
  return channel_sums(weights, weights.shape()[axis], element_count(std::span(weights.shape()).subspan(axis + 1)));
}

bool has_tiny_channel(const Tensor& weights, int64_t axis) {
  // An input that needs a weight this small is in the thousands.
  constexpr double kLeastNorm = 1.0 / 2048;
  const auto is_tiny = [](double square) { return square > 0 && square < kLeastNorm * kLeastNorm; };
  return std::ranges::any_of(sums_along(weights, axis).squares, is_tiny);
}

Range range_from(const ChannelSums& sums, int64_t count) {
  const double mean_square = std::reduce(sums.squares.begin(), sums.squares.end()) / static_cast<double>(count);
  return {.low = -sums.greatest,
          .high = sums.greatest,
          .typical = std::min(std::sqrt(mean_square), sums.greatest),
          .is_proven = true,
          .is_constant = true};
}

/// The median and the greatest of the magnitudes.
std::pair<double, double> summary_of(Reals numbers) {
  for (double& number : numbers) number = std::isnan(number) ? kUnbounded : std::abs(number);
  const auto middle = numbers.begin() + (std::ssize(numbers) / 2);
  std::ranges::nth_element(numbers, middle);
  return {*middle, std::ranges::max(numbers)};
}

/// A weight that is 0 for any input stays so for an unbounded one.
double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

double peak_in(const Value* constant) {
  const Tensor* content = floats_in(constant);
  return content != nullptr ? magnitudes_of(*content).greatest : 0;
}

/// How many deviations from 0 the mean is that a batch norm takes off.
double offset_of_batch_norm(const Node& node) {
  const Tensor* means = floats_in(node.input(3));
  const Tensor* variances = floats_in(node.input(4));
  if (means == nullptr || variances == nullptr || means->count() != variances->count()) return 0;
  const Reals mean = means->reals();
  const Reals variance = variances->reals();
  double offset = 0;
  for (size_t i = 0; i < mean.size(); ++i)
    offset = std::max(offset, std::abs(mean[i]) / std::sqrt(variance[i] + node.attributes.real("epsilon", 1e-5)));
  return offset;
}

/// The largest constant term in the layer's result, once the shifts and scales that follow it are applied.
double offset_after(const Node& layer) {
  double offset = layer.is("DeformConv") ? 0 : peak_in(layer.input(2));
  for (const Value* result = layer.output(); result->has_one_use();) {
    const auto [user, index] = result->uses()[0];
    if (user->is("BatchNormalization")) return offset_of_batch_norm(*user);
    const bool shifts = user->is("Add") || user->is("Sub");
    const bool scales = user->is("Mul") || (user->is("Div") && index == 0);
    const Tensor* constant = shifts || scales ? floats_in(user->input(1 - index)) : nullptr;
    if (constant == nullptr) break;
    const auto [least, greatest] = magnitudes_of(*constant);
    if (shifts) offset = std::max(offset, greatest);
    if (scales && greatest > 0) offset *= user->is("Mul") ? greatest : 1 / least;
    result = user->output();
  }
  return offset;
}

}  // namespace

Range range_of_constant(const Tensor& tensor) {
  constexpr int64_t kMostListed = 1 << 14;
  if (tensor.count() > kMostListed) return range_from(channel_sums(tensor, 1, tensor.count()), tensor.count());
  Reals values = tensor.reals();
  std::erase_if(values, [](double x) { return !std::isfinite(x); });
  if (values.empty()) values.push_back(0);
  const auto [low, high] = std::ranges::minmax(values);
  const double squares = std::transform_reduce(values.begin(), values.end(), values.begin(), 0.0);
  return {.low = low,
          .high = high,
          .typical = std::sqrt(squares / static_cast<double>(values.size())),
          .least = tensor.dtype() == DType::Float32 ? magnitudes_of(tensor).least : 0,
          .is_proven = true,
          .is_constant = true};
}

std::optional<Weights> weights_in(const Use& use) {
  const Value* operand = use.user->input(use.index);
  // Tied weights are stored once, and transposed for one of their users.
  const Node* transpose = operand->produced_by("Transpose");
  const bool is_transposed = transpose != nullptr && permutation_of(*transpose) == Ints{1, 0};
  const Tensor* weights = floats_in(is_transposed ? transpose->input(0) : operand);
  auto axes = weights != nullptr ? axes_of(*use.user, use.index, *weights) : std::nullopt;
  if (!axes) return std::nullopt;
  if (is_transposed) std::swap(axes->input, axes->output);
  const bool is_small = weights->byte_size() <= kLargestParallelTensor;
  const Tensor held = is_small ? Tensor::from_bytes(weights->dtype(), weights->shape(), weights->bytes()) : *weights;
  const ChannelSums sums = sums_along(held, axes->output);
  const auto [median_square, greatest_square] = summary_of(sums.squares);
  const auto [median_sum, greatest_sum] = summary_of(sums.sums);
  const double alpha = std::abs(use.user->attributes.real("alpha", 1));
  const int64_t terms = weights->count() / weights->shape()[axes->output];
  return Weights{.range = range_from(sums, weights->count()),
                 .gains = {.median_norm = times(alpha, std::sqrt(median_square)),
                           .greatest_norm = times(alpha, std::sqrt(greatest_square)),
                           .median_sum = times(alpha, median_sum),
                           .greatest_sum = times(alpha, greatest_sum),
                           .terms = static_cast<double>(terms)},
                 .shrinks_a_channel = is_small ? std::optional(has_tiny_channel(held, axes->input)) : std::nullopt};
}

Gains gains_by_size(const Range& weights, double terms) {
  const double norm = weights.typical * std::sqrt(terms);
  const double sum = weights.has_one_sign() ? weights.typical * terms : norm;
  return {.median_norm = norm,
          .greatest_norm = std::max(norm, weights.peak()),
          .median_sum = sum,
          .greatest_sum = std::max(sum, weights.peak()),
          .terms = terms};
}

Range range_of_layer(const Range& input, const Gains& gains, const Range& bias, bool is_dense) {
  // Deep in a network, gains up to this much make up for what gates, activations and biases have taken away.
  constexpr double kUsualGain = 4;
  constexpr int kDeep = 2;
  const bool has_mean = input.has_one_sign() || input.is_raw;
  const double gain = std::max(gains.median_norm, has_mean ? gains.median_sum / 2 : 0);
  const double growth = input.depth < kDeep || gain < 1 ? gain : std::max(gain / kUsualGain, 1.0);

  double peak = times(kCrestFactor * input.typical, gains.greatest_norm);
  if (has_mean) peak += times(2 * input.typical, gains.greatest_sum);
  // Transformers learn to send the largest hidden unit of a block through the largest weights.
  const bool peaks_meet = input.is_raw || (is_dense && input.depth == 1);
  if (peaks_meet && input.peak() < kUnbounded) peak = std::max(peak, times(input.peak(), gains.greatest_norm));
  // No channel exceeds the product of the norms of its weights and of the input.
  const double bound = times(input.peak() * std::sqrt(gains.terms), gains.greatest_norm);
  peak = (input.is_proven ? bound : std::max(peak, kOrdinary)) + bias.peak();
  return {.low = -peak,
          .high = peak,
          .typical = std::max({times(input.typical, growth), bias.typical, 1.0}),
          .gain = gains.median_norm,
          .depth = input.depth + 1};
}

Range range_of_inner_product(const Range& a, const Range& b, double terms) {
  // A weighted mean is as large as what it is taken of.
  if (a.kind == Range::Kind::Distribution || b.kind == Range::Kind::Distribution) {
    const Range& values = a.kind == Range::Kind::Distribution ? b : a;
    return {.low = -values.peak(), .high = values.peak(), .typical = values.typical, .depth = values.depth};
  }
  const double typical = a.typical * b.typical;
  double peak = std::max(kOrdinary, typical * std::max(terms, kCrestFactor * std::sqrt(terms)));
  if (a.is_proven && b.is_proven) peak = times(a.peak(), b.peak()) * terms;
  if (a.peak() == kUnbounded || b.peak() == kUnbounded) peak = kUnbounded;
  return {.low = -peak, .high = peak, .typical = typical, .depth = std::max(a.depth, b.depth)};
}

double terms_of_layer(const Node& layer) {
  // A dynamic dimension may count the pixels of a large image.
  constexpr int64_t kMostTerms = 1 << 20;
  const auto size = [&](size_t input, int64_t axis) {
    const Value* x = layer.input(input);
    const bool has_axis = x != nullptr && x->has_rank() && axis < x->rank() && -axis <= x->rank();
    return static_cast<double>(has_axis ? x->dim(axis).constant().value_or(kMostTerms) : kMostTerms);
  };
  if (layer.is("MatMul")) return size(0, -1);
  if (layer.is("Gemm")) return size(0, layer.attributes.flag("transA") ? 0 : 1);
  double terms = 1;
  if (layer.is("Einsum")) {
    const Equation equation(layer.attributes.text("equation"));
    const std::string& labels = equation.operands.at(0);
    for (int64_t i = 0; i < std::ssize(labels); ++i) {
      if (labels[i] == '.' || equation.result.contains(labels[i])) continue;
      const bool follows_ellipsis = labels.find('.') < static_cast<size_t>(i);
      terms *= size(0, follows_ellipsis ? i - std::ssize(labels) : i);
    }
    return terms;
  }
  if (!layer.input(1)->has_rank()) return kMostTerms;
  for (int64_t axis = 1; axis < layer.input(1)->rank(); ++axis) terms *= size(1, axis);
  return terms;
}

bool normalizes_its_input(Node& layer, Ranges& ranges) {
  // Rounding terms of this size moves a result of ordinary size by a percent.
  constexpr double kLargestOffset = 16;
  // A small layer that shrinks its input this much, as one that takes pixels does, costs little in float32.
  constexpr double kLeastGain = 1.0 / 16;
  if (layer.is("LSTM") || layer.is("GRU") || layer.is("RNN")) return false;
  if (offset_after(layer) > kLargestOffset) return true;
  for (const size_t index : {0, 1}) {
    const Tensor* weights = floats_in(layer.input(index));
    const auto axes = weights != nullptr ? axes_of(layer, index, *weights) : std::nullopt;
    if (!axes) continue;
    const auto gain = [&] { return std::sqrt(summary_of(sums_along(*weights, axes->output).squares).first); };
    if (!is_weighty(*layer.input(index)) && gain() < kLeastGain) return true;
    const std::optional<bool> known = ranges.weights_of({&layer, index}).value().shrinks_a_channel;
    if (known ? *known : has_tiny_channel(*weights, axes->input)) return true;
  }
  return false;
}

}  // namespace netgraft::precision
