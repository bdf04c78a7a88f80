#include "formats/tflite/write/integer_rules.hpp"

#include <cmath>
#include <ranges>

#include "analysis/kernels/kernels.hpp"
#include "analysis/operands.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::tflite {
namespace {

/// Calls `map` with each element, its scale and its zero point.
template <typename Map>
Tensor mapped(const Tensor& source, const Scales& scales, DType dtype, Map map) {
  const int64_t inner =
      scales.is_uniform() ? std::max<int64_t>(source.count(), 1) : row_major_strides(source.shape())[scales.axis];
  const auto fill = [=, steps = scales.scales.reals(), zeros = scales.zero_points.reals()](
                        char* out, std::span<const Tensor> operands, int64_t first, int64_t count) {
    Reals values(count);
    decode(operands[0].dtype(), operands[0].part(first, count).data(), values);
    for (int64_t i = 0; i < count;) {
      const size_t channel = ((first + i) / inner) % steps.size();
      for (const int64_t end = std::min(count, i + inner - ((first + i) % inner)); i < end; ++i)
        values[i] = map(values[i], steps[channel], zeros[channel]);
    }
    encode(values, dtype, out);
  };
  return Tensor::computed_in_parts(dtype, source.shape(), {&source, 1}, fill);
}

/// How many elements of the operand go into each of the result, if that is fixed.
std::optional<int64_t> terms_of_average(const Node& node) {
  if (node.op == "AVERAGE_POOL_2D") return node.attributes.integer("filter_h") * node.attributes.integer("filter_w");
  const auto axes = constant_ints(node.input(1));
  if (!axes) return std::nullopt;
  Dim terms = 1;
  for (const int64_t axis : *axes) terms = terms * node.input(0)->dim(axis);
  return terms.constant();
}

/// It must also be nearly as fine as 16 bits are.
bool has_int16_kernel(const Node& node) {
  constexpr std::string_view kLackingOrCoarse =
      "ARG_MAX ARG_MIN DEPTH_TO_SPACE ELU EXP GELU HARD_SWISH PRELU RELU_N1_TO_1 RESIZE_BILINEAR RSQRT SPACE_TO_DEPTH "
      "SQUARED_DIFFERENCE SUM TILE";
  // Its table ends at exp(-10), so each class takes up to that share from the others.
  constexpr int64_t kMostClasses = 32;
  // The sum has 32 bits.
  constexpr int64_t kMostTerms = UINT16_MAX;
  if (node.op == "SOFTMAX") return node.input(0)->dim(-1).constant().value_or(INT64_MAX) <= kMostClasses;
  if (node.op == "AVERAGE_POOL_2D" || node.op == "MEAN")
    return terms_of_average(node).value_or(INT64_MAX) <= kMostTerms;
  return !is_among(node, kLackingOrCoarse);
}

}  // namespace

bool is_among(const Node& node, std::string_view ops) { return std::ranges::contains(split(ops, ' '), node.op); }

IntegerRule rule_for(const Node& node, DType codes) {
  using enum IntegerRule;
  static const auto rules = [] {
    const std::map<IntegerRule, std::string_view> lists{
        {Moves,
         "ARG_MAX ARG_MIN BROADCAST_TO DEPTH_TO_SPACE GATHER MAX_POOL_2D MIRROR_PAD PAD PADV2 REDUCE_MAX REDUCE_MIN "
         "RESHAPE RESIZE_NEAREST_NEIGHBOR SHAPE SLICE SPACE_TO_DEPTH SPLIT STRIDED_SLICE TILE TRANSPOSE"},
        {Averages, "AVERAGE_POOL_2D RESIZE_BILINEAR"},
        // Micro's RELU6 doesn't rescale.
        {Joins, "CONCATENATION MAXIMUM MINIMUM RELU6"},
        {Layer, "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV"},
        {Rescales,
         "ABS ADD BATCH_MATMUL ELU EXP GELU HARD_SWISH LEAKY_RELU MEAN MUL PRELU RELU RELU_N1_TO_1 RSQRT "
         "SQUARED_DIFFERENCE SUB SUM"},
        {Fixed, "LOGISTIC SOFTMAX TANH"}};
    std::map<std::string_view, IntegerRule> all;
    for (const auto& [rule, ops] : lists) {
      for (const std::string_view op : split(ops, ' ')) all[op] = rule;
    }
    return all;
  }();
  constexpr std::array kOnlySigned{"ABS", "BATCH_MATMUL", "ELU", "EXP", "RSQRT", "SQUARED_DIFFERENCE"};
  const auto found = rules.find(node.op);
  if (found == rules.end()) return None;
  if (codes == DType::UInt8 && std::ranges::contains(kOnlySigned, node.op)) return None;
  if (codes == DType::Int16 && !has_int16_kernel(node)) return None;
  return found->second;
}

Scales fixed_scales(const Node& node, DType codes) {
  if (codes == DType::Int16) return uniform_scales(0x1p-15, 0, codes);
  return recoded(node.op == "TANH" ? uniform_scales(1.0 / 128, 0) : uniform_scales(1.0 / 256, -128), codes);
}

bool are_within_limits(const Node& node, const std::map<size_t, Scales>& operands, const Scales& result) {
  // XNNPACK's.
  constexpr double kLargestRatio = 255;
  const IntegerRule rule = rule_for(node);
  const auto largest = [&](size_t place) { return std::ranges::max(operands.at(place).scales.reals()); };
  const double step = result.scales.reals().at(0);
  // The bounds of an activation become integers of 32 bits.
  if ((node.attributes.has("activation") || node.op.starts_with("RELU")) && 6 / step > 0x1p30) return false;
  if (node.op == "LOGISTIC" || node.op == "TANH") return largest(0) < 2;
  // A product of two int16 fills 32 bits before it is scaled.
  if (node.op == "MUL" && result.zero_points.dtype() == DType::Int16) return largest(0) * largest(1) < step;
  if (node.op == "SQUARED_DIFFERENCE") return std::pow(std::max(largest(0), largest(1)), 2) / step < kLargestRatio;
  if (rule == IntegerRule::Layer || node.op == "MUL" || node.op == "BATCH_MATMUL")
    return largest(data_place(node)) * largest(1) / step < kLargestRatio;
  return rule != IntegerRule::Rescales || std::ranges::all_of(operands | std::views::keys, [&](size_t place) {
           return largest(place) / step < kLargestRatio;
         });
}

size_t data_place(const Node& node) { return node.op == "TRANSPOSE_CONV" ? 2 : node.op == "SPLIT" ? 1 : 0; }
size_t bias_place(const Node& layer) { return layer.op == "TRANSPOSE_CONV" ? 3 : 2; }
int64_t channel_axis(const Node& layer) { return layer.op == "DEPTHWISE_CONV_2D" ? 3 : 0; }

Scales recoded(const Scales& scales, DType codes) {
  if (scales.zero_points.dtype() == codes) return scales;
  // Whatever the zero point, 8 bits reach 255 steps from it at most.
  if (codes == DType::Int16) return uniform_scales(scales.scales.reals().at(0) / 128, 0, codes);
  Ints zeros = scales.zero_points.ints();
  for (int64_t& zero : zeros) zero += codes == DType::UInt8 ? 128 : -128;
  return {scales.scales, Tensor::of_ints(codes, scales.zero_points.shape(), zeros), scales.axis};
}

Tensor codes_for(const Tensor& reals, const Scales& scales) {
  const DType dtype = scales.zero_points.dtype();
  const double count = std::ldexp(1, bit_width(dtype));
  const double lowest = is_unsigned(dtype) ? 0 : -count / 2;
  return mapped(reals, scales, dtype, [=](double x, double step, double zero) {
    return std::clamp(std::rint(x / step) + zero, lowest, lowest + count - 1);
  });
}

Tensor reals_for(const Tensor& codes, const Scales& scales) {
  return mapped(codes, scales, DType::Float32,
                [](double code, double step, double zero) { return (code - zero) * step; });
}

Scales scales_for_weights(const Tensor& weights, std::optional<int64_t> axis, const Reals& least) {
  Reals steps(axis ? weights.shape()[*axis] : 1);
  const int64_t inner = axis ? row_major_strides(weights.shape())[*axis] : std::max<int64_t>(weights.count(), 1);
  weights.stream_reals([&](std::span<const double> piece, int64_t first) {
    for (int64_t i = 0; i < std::ssize(piece);) {
      double& step = steps[((first + i) / inner) % steps.size()];
      for (const int64_t end = std::min(std::ssize(piece), i + inner - ((first + i) % inner)); i < end; ++i) {
        require(std::isfinite(piece[i]), "weights that aren't finite can't be quantised");
        step = std::max(step, std::abs(piece[i]));
      }
    }
  });
  for (double& step : steps) step = std::max(step / 127, 1e-12);
  for (size_t i = 0; i < least.size(); ++i) steps[i % steps.size()] = std::max(steps[i % steps.size()], least[i]);
  const Tensor zero = Tensor::scalar(DType::Int8, 0);
  if (steps.size() == 1) return {Tensor::scalar(DType::Float32, steps[0]), zero, 0};
  const Tensor scales = Tensor::of_reals(DType::Float32, {std::ssize(steps)}, steps);
  return {scales, broadcast_to(zero, scales.shape()), axis.value_or(0)};
}

}  // namespace netgraft::tflite
