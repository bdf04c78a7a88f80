// Interval arithmetic for all but the layers.
#include <cmath>
#include <ranges>

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "passes/precision/patterns.hpp"
#include "passes/precision/ranges.hpp"

namespace netgraft::precision {
namespace {

using Kind = Range::Kind;

Range exactly(double number) {
  const double size = std::abs(number);
  return {.low = number, .high = number, .typical = size, .least = size, .is_proven = true, .is_constant = true};
}

Range within(Range range, double low, double high) {
  // Only infinities of both signs that were added give NaN.
  range.low = std::isnan(low) ? -kUnbounded : low;
  range.high = std::isnan(high) ? kUnbounded : high;
  range.least = std::max({range.low, -range.high, 0.0});
  return range;
}

Range ordinary_times(double typical) {
  return {.low = -kOrdinary * typical, .high = kOrdinary * typical, .typical = typical};
}

Range negated(const Range& x) { return within(x, -x.high, -x.low); }

Range magnitude(const Range& x) { return within(x, std::max({x.low, -x.high, 0.0}), x.peak()); }

Range sum(const Range& a, const Range& b) {
  // The typical size doesn't add up, or it would double with each residual block.
  Range result = within(hull(a, b), a.low + b.low, a.high + b.high);
  // A constant that meets a raw input takes off its mean.
  if (a.is_raw && b.is_constant) result.typical = a.typical;
  if (b.is_raw && a.is_constant) result.typical = b.typical;
  return result;
}

Range product(const Range& a, const Range& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  Range result = within(hull(a, b), low, high);
  result.typical = a.typical * b.typical;
  if (a.is_proven || b.is_proven) return result;
  // Two estimates are unlikely to be reached by the same element.
  constexpr double kLikely = 4;
  const double peak = kLikely * std::max(times(a.peak(), b.typical), times(b.peak(), a.typical));
  return within(result, std::clamp(low, -peak, peak), std::clamp(high, -peak, peak));
}

Range reciprocal(const Range& x) {
  if (x.kind == Kind::Statistic) return {.kind = Kind::Inverse};
  const double peak = x.least > 0 ? 1 / x.least : kUnbounded;
  Range result = within(x, x.low >= 0 ? 0 : -peak, x.high <= 0 ? 0 : peak);
  result.typical = x.typical > 0 ? std::min(1 / x.typical, peak) : 1;
  result.kind = Kind::Plain;
  return result;
}

Range multiplied(const Range& a, const Range& b) {
  if (a.kind == Kind::Inverse && !b.is_constant) return ordinary_times(a.typical);
  if (b.kind == Kind::Inverse && !a.is_constant) return ordinary_times(b.typical);
  return product(a, b);
}

/// An estimate that is a little too low is far too low once it is squared.
Range unbounded_unless_proven(const Range& x) {
  if (x.is_proven) return x;
  return within(x, x.low < 0 ? -kUnbounded : x.low, x.high > 0 ? kUnbounded : x.high);
}

Range power(const Range& x, double exponent) {
  const Range size = magnitude(x);
  const double positive = std::abs(exponent);
  const double peak = std::pow(size.high, positive);
  const bool keeps_sign = x.low < 0 && std::fmod(positive, 2) == 1;
  Range result = within(x, keeps_sign ? -peak : std::pow(size.low, positive), peak);
  result.typical = std::pow(x.typical, positive);
  if (positive > 1) result = unbounded_unless_proven(result);
  // The root of a sum of squares is as large as the terms were.
  if (positive < 1 && peak == kUnbounded) result.high = kOrdinary * std::max(result.typical, 1.0);
  return exponent < 0 ? reciprocal(result) : result;
}

Range range_of_mul(const Node& node, const Range& a, const Range& b) {
  if (node.input(0) == node.input(1)) return power(a, 2);
  const Range result = multiplied(a, b);
  // A product that is summed is an inner product, which grows just as a sum of squares does.
  const auto sums = [](const Use& use) { return use.user->is("ReduceSum") || averages(*use.user); };
  const bool is_square = are_twins(node.input(0), node.input(1)) || std::ranges::all_of(node.output()->uses(), sums);
  return is_square && !a.is_proven && !b.is_proven ? unbounded_unless_proven(result) : result;
}

Range squashed(const Node& node) {
  if (node.is("Softmax")) return {.low = 0, .high = 1, .typical = 0.5, .kind = Kind::Distribution, .is_proven = true};
  const double high = node.is("Atan") ? 1.6 : 1;
  const bool is_positive = node.is("Sigmoid") || node.is("HardSigmoid");
  return {.low = is_positive ? 0 : -high, .high = high, .typical = 0.5, .is_proven = true};
}

/// Max or Min. A bound that is proven stays so, whatever the other operand does.
Range extremum(const Range& a, const Range& b, bool is_max) {
  if (!is_max) return negated(extremum(negated(a), negated(b), true));
  Range result = within(hull(a, b), std::max(a.low, b.low), std::max(a.high, b.high));
  // A constant that never binds, such as the lowest number there is, says nothing of the size.
  if (b.is_constant && b.high <= 0) result.typical = a.typical;
  if (a.is_constant && a.high <= 0) result.typical = b.typical;
  return result;
}

Range clipped(const Range& x, double low, double high) {
  Range result = within(x, std::min(std::max(x.low, low), high), std::min(std::max(x.high, low), high));
  if (result.low == low && result.high == high && result.peak() < kUnbounded) {
    result.is_proven = true;
    result.depth = 0;
  }
  return result;
}

Range summed(const Range& x, std::optional<int64_t> count) {
  constexpr double kMostTerms = 1 << 16;
  constexpr double kUsualTerms = 256;
  const double most = count ? static_cast<double>(std::max<int64_t>(*count, 1)) : kMostTerms;
  const double usual = count ? most : kUsualTerms;
  Range result = within(x, std::min(x.low * most, 0.0), std::max(x.high * most, 0.0));
  result.typical *= x.has_one_sign() ? usual : std::sqrt(usual);
  result.is_proven = x.is_proven && count;
  return result;
}

Range reduced(const Node& node, const Range& x) {
  const auto axes = is_reduction(node) && node.input(0)->has_rank() ? reduced_axes(node) : std::nullopt;
  const auto count = axes ? netgraft::product(permuted(node.input(0)->shape(), *axes)).constant() : std::nullopt;
  Range result = x;
  if (node.is("ReduceSum")) result = summed(x, count);
  if (node.is("ReduceL1")) result = summed(magnitude(x), count);
  if (node.is("ReduceSumSquare")) result = summed(power(x, 2), count);
  if (node.is("ReduceL2")) result = power(summed(power(x, 2), count), 0.5);
  if (node.is("ReduceLogSum")) result = {};
  if (node.is("ReduceLogSumExp")) result = sum(x, {});
  if (node.is("ReduceProd")) {
    const double peak = x.peak() <= 1 ? 1 : kUnbounded;
    result = within(x, -peak, peak);
  }
  result.least = std::max({result.low, -result.high, 0.0});
  result.kind = Kind::Statistic;
  return result;
}

Range normalized(const Node& node, std::span<const Range> operands) {
  if (node.is("LogSoftmax")) return within(operands[0], operands[0].low - operands[0].high, 0);
  Range result;
  if (operands.size() > 1) result = product(result, operands[1]);
  if (operands.size() > 2) result = sum(result, operands[2]);
  result.depth = 0;
  result.kind = Kind::Plain;
  return result;
}

Range exponential(const Range& x) {
  constexpr double kLikely = 4;
  Range result = within(x, 0, x.high <= 0 || x.is_proven ? std::exp(x.high) : kUnbounded);
  result.typical = std::exp(std::min(x.high, kLikely * x.typical));
  return result;
}

/// For the operators whose operands, other than constant parameters, are one tensor.
Range range_of_unary(const Node& node, const Range& x) {
  if (node.is("Neg")) return negated(x);
  if (node.is("Abs")) return magnitude(x);
  if (node.is("Relu")) return within(x, std::max(x.low, 0.0), std::max(x.high, 0.0));
  if (node.is("Softplus")) return within(x, 0, std::max(x.high, 0.0) + 1);
  if (node.is("Sqrt")) return power(x, 0.5);
  if (node.is("Reciprocal")) return reciprocal(x);
  if (node.is("Exp")) return exponential(x);
  if (node.is("CumSum")) return summed(x, std::nullopt);
  if (node.is("LeakyRelu")) return hull(x, product(x, exactly(node.attributes.real("alpha", 0.01))));
  if (has_trait(node, Trait::Logarithmic)) return {};
  if (has_trait(node, Trait::Rectifier)) return within(x, -2, std::max(x.high, 0.0) * (node.is("Selu") ? 1.06 : 1));
  if (node.is("Ceil") || node.is("Floor") || node.is("Round")) return within(x, std::floor(x.low), std::ceil(x.high));
  if (explodes(node)) return {.low = -kUnbounded, .high = kUnbounded, .typical = exponential(magnitude(x)).typical};
  if (explodes_inside(node)) return {};
  // Padding, masking and thresholds bring in zeros.
  return hull(x, exactly(0));
}

Range folded(std::span<const Range> operands, const auto& combine) {
  return std::ranges::fold_left(operands.subspan(1), operands.front(), combine);
}

Range range_of_move(const Node& node, std::span<const Range> operands) {
  const Range all = folded(operands, hull);
  const std::string reduction = node.op.starts_with("Scatter") ? node.attributes.text("reduction", "") : "";
  if (reduction == "add" || reduction == "mul") {
    Range result = summed(all, std::nullopt);
    result.typical = all.typical;
    return result;
  }
  return node.is("Pad") || node.is("Trilu") ? hull(all, exactly(0)) : all;
}

}  // namespace

Range hull(const Range& a, const Range& b) {
  Range result{.low = std::min(a.low, b.low),
               .high = std::max(a.high, b.high),
               .typical = std::max(a.typical, b.typical),
               .least = std::min(a.least, b.least),
               .depth = std::max(a.depth, b.depth),
               .is_proven = a.is_proven && b.is_proven,
               .is_constant = a.is_constant && b.is_constant};
  if (a.is_constant || b.is_constant || a.kind == b.kind) result.kind = a.is_constant ? b.kind : a.kind;
  return result;
}

Range range_of_operation(const PlannedNode& step, std::span<const Range> operands) {
  const Node& node = *step.node;
  const Range& first = operands.front();
  const Range& last = operands.back();
  if (step.role == Role::Moves) return range_of_move(node, operands);
  if (squashes(node)) return squashed(node);
  if (step.role == Role::Normalizes) return normalized(node, operands);
  if (is_reduction(node) || averages(node)) return reduced(node, first);
  if (const auto bounds = node.is("Clip") ? clip_bounds(node) : std::nullopt)
    return clipped(first, bounds->first, bounds->second);
  if (node.is("Pow")) {
    if (const auto exponent = constant_scalar(node.input(1))) return power(first, *exponent);
    return {.low = -kUnbounded, .high = kUnbounded, .typical = kOrdinary};
  }

  Range result;
  if (operands.size() == 1) {
    result = range_of_unary(node, first);
  } else if (node.is("Add") || node.is("Sum")) {
    result = folded(operands, sum);
    if (are_twins(node.input(0), node.input(1))) result.typical *= 2;
  } else if (node.is("Sub")) {
    result = sum(first, negated(last));
  } else if (node.is("Mul")) {
    result = range_of_mul(node, first, last);
  } else if (node.is("Div")) {
    result = multiplied(first, reciprocal(last));
  } else if (node.is("MatMul") || node.is("Einsum")) {
    result = folded(operands, product);
  } else if (node.is("PRelu")) {
    result = hull(first, product(first, last));
  } else if (node.is("Max") || node.is("Min")) {
    result = folded(operands, [&](const Range& a, const Range& b) { return extremum(a, b, node.is("Max")); });
  } else if (node.is("GridSample") || node.is("RoiAlign") || node.is("MaxRoiPool")) {
    result = hull(first, exactly(0));
  } else if (!explodes_inside(node)) {
    result = hull(folded(operands, hull), exactly(0));
  }
  if (result.kind == Kind::Distribution) result.kind = Kind::Plain;
  return result;
}

}  // namespace netgraft::precision
