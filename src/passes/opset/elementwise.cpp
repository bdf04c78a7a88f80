// Arithmetic, comparisons, activations and casts.
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

/// Runtimes have kernels for these integers. Narrower ones fit a float, and go that way.
bool is_wide_integer(const Value* x) { return is_integer(x->dtype()) && bit_width(x->dtype()) >= 32; }

/// Neither `excluded` nor a NaN among the node's operands.
Value* ordered_and_not(Builder& b, const Node& node, Value* excluded) {
  for (Value* operand : node.inputs()) {
    if (!is_float(known_dtype(operand))) continue;
    if (operand->constant && std::ranges::none_of(operand->constant->reals(), [](double v) { return std::isnan(v); }))
      continue;
    excluded = b.op("Or", {excluded, b.op("IsNaN", {operand})});
  }
  return b.op("Not", {excluded});
}

void equal_floats_by_order(Node& node, Crossing& b) {
  if (!is_float(node.required_input(0)->dtype())) return;
  b.replace(ordered_and_not(b, node, b.op("Or", {b.op("Less", node.inputs()), b.op("Greater", node.inputs())})));
}

void or_equal(Node& node, Crossing& b) {
  const bool greater = node.op == "GreaterOrEqual";
  if (is_float(known_dtype(node.required_input(0))) && b.target() >= 11) {
    b.replace(b.op("Or", {b.op(greater ? "Greater" : "Less", node.inputs()), b.op("Equal", node.inputs())}));
  } else {
    b.replace(ordered_and_not(b, node, b.op(greater ? "Less" : "Greater", node.inputs())));
  }
}

void integer_extreme_by_where(Node& node, Crossing& b) {
  Value* best = node.required_input(0);
  if (!is_wide_integer(best)) return;
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    Value* other = node.required_input(i);
    best = b.where(b.op(node.op == "Max" ? "Less" : "Greater", {best, other}), other, best);
  }
  b.replace(best);
}

void without_broadcasting(Node& node, Crossing& b) {
  Value* total = node.required_input(0);
  const auto is_alike = [&](const Value* x) { return x->has_rank() && x->type.shape == total->type.shape; };
  if (std::ranges::all_of(node.inputs(), is_alike)) return;
  require(node.op == "Sum" || node.op == "Mean", "its operands must have the same shape");
  for (size_t i = 1; i < node.inputs().size(); ++i) total = b.add(total, node.required_input(i));
  b.replace(node.op == "Sum" ? total : b.div(total, number(b, total, static_cast<double>(node.inputs().size()))));
}

/// Before opset 7 the second operand was aligned at `axis`, and a vector of slopes with the channels.
void broadcast_from_the_end(Node& node, Crossing& b) {
  Value* second = node.required_input(1);
  const bool per_channel = node.op == "PRelu" && second->rank() == 1 && node.required_input(0)->rank() > 2;
  if (per_channel || (node.attributes.flag("broadcast") && node.attributes.has("axis"))) {
    const int64_t rank = node.required_input(0)->rank();
    node.set_input(1,
                   aligned(b, second, normalize_axis(node.attributes.integer("axis", 1), rank), rank, second->rank()));
  }
  node.attributes = {};
}

void clip_by_extremes(Node& node, Crossing& b) {
  Value* y = node.required_input(0);
  if (node.input(1) != nullptr) y = b.op("Max", {y, node.input(1)});
  if (node.input(2) != nullptr) y = b.op("Min", {y, node.input(2)});
  b.replace(y);
}

/// Before opset 12 ONNX has no Clip for integers, and ONNX Runtime none for doubles.
void clip_wide_types(Node& node, Crossing& b) {
  const DType dtype = node.required_input(0)->dtype();
  if (is_integer(dtype) || dtype == DType::Float64) clip_by_extremes(node, b);
}

void clip_bounds_to_attributes(Node& node, Crossing& b) {
  const auto bounds = clip_bounds(node);
  // The attributes, and their defaults, are single precision.
  if (!bounds || bounds->first > bounds->second || known_dtype(node.input(0)) == DType::Float64) {
    clip_by_extremes(node, b);
    return;
  }
  if (node.input(1) != nullptr) node.attributes.set({"min", bounds->first});
  if (node.input(2) != nullptr) node.attributes.set({"max", bounds->second});
  keep_inputs(node, 1);
}

void clip_bounds_to_inputs(Node& node, Crossing& b) {
  const Value* x = node.required_input(0);
  const bool wide = x->dtype() == DType::Float64;
  if (wide || node.attributes.has("min")) node.set_input(1, number(b, x, node.attributes.real("min", -FLT_MAX)));
  if (wide || node.attributes.has("max")) node.set_input(2, number(b, x, node.attributes.real("max", FLT_MAX)));
  node.attributes = {};
}

void relu_integers(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  if (is_wide_integer(x)) b.replace(b.op("Max", {x, number(b, x, 0)}));
}

/// By squaring.
Value* integer_power(Builder& b, Value* base, int64_t exponent) {
  if (exponent == 1) return base;
  Value* half = integer_power(b, base, exponent / 2);
  Value* square = b.mul(half, half);
  return exponent % 2 == 0 ? square : b.mul(square, base);
}

void pow_in_one_float_type(Node& node, Crossing& b) {
  Value* base = node.required_input(0);
  Value* exponent = node.required_input(1);
  const DType dtype = known_dtype(base);
  if (is_float(dtype) && known_dtype(exponent) == dtype) return;
  const auto fixed = constant_scalar(exponent);
  if (is_integer(dtype) && fixed && *fixed >= 1 && *fixed < 64 && *fixed == std::floor(*fixed) &&
      (exponent->rank() == 0 || exponent->rank() <= base->rank())) {
    b.replace(integer_power(b, base, static_cast<int64_t>(*fixed)));
    return;
  }
  require(dtype != DType::Int64, "an int64 power needs a small constant exponent");
  const bool fits = is_float(dtype) && (casts_losslessly(exponent->dtype(), dtype) ||
                                        (fixed && Tensor::scalar(dtype, *fixed).uniform_value() == fixed));
  const DType working = fits ? dtype : DType::Float64;
  b.replace(b.cast(b.again({b.cast(base, working), b.cast(exponent, working)}, {})[0], dtype));
}

void mod_by_division(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  Value* divisor = node.required_input(1);
  require(is_integer(known_dtype(x)), "the remainder of floats can't be computed exactly");
  Value* rest = b.sub(x, b.mul(b.div(x, divisor), divisor));
  if (node.attributes.flag("fmod") || (is_never_negative(x) && is_never_negative(divisor))) {
    b.replace(rest);
    return;
  }
  Value* zero = number(b, x, 0);
  Value* opposed = b.op("Less", {is_never_negative(divisor) ? rest : b.mul(rest, b.op("Sign", {divisor})), zero});
  b.replace(b.where(opposed, b.add(rest, divisor), rest));
}

/// Ties go to the even neighbour. Every operation here is exact.
void round_by_floor(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  Value* half = number(b, x, 0.5);
  Value* floor = b.op("Floor", {x});
  Value* fraction = b.sub(x, floor);
  Value* halved = b.mul(floor, half);
  Value* odd = b.op("Greater", {halved, b.op("Floor", {halved})});
  Value* odd_tie = b.op("And", {odd, b.op("Not", {b.op("Less", {fraction, half})})});
  b.replace(b.add(floor, b.cast(b.op("Or", {b.op("Greater", {fraction, half}), odd_tie}), x->dtype())));
}

void is_inf_by_order(Node& node, Crossing& b) {
  Value* x = b.cast(node.required_input(0), working_dtype(node.input(0)));
  const double largest = x->dtype() == DType::Float64 ? DBL_MAX : FLT_MAX;
  const bool positive = node.attributes.flag("detect_positive", true);
  const bool negative = node.attributes.flag("detect_negative", true);
  Value* magnitude = !negative ? x : b.op(positive ? "Abs" : "Neg", {x});
  b.replace(b.op("Greater", {magnitude, number(b, x, positive || negative ? largest : HUGE_VAL)}));
}

void sign_by_order(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  require(is_integer(known_dtype(x)), "the sign of a NaN would be lost");
  Value* zero = number(b, x, 0);
  Value* above = b.cast(b.op("Greater", {x, zero}), x->dtype());
  b.replace(b.sub(above, b.cast(b.op("Less", {x, zero}), x->dtype())));
}

void bitwise_not(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  b.replace(b.sub(b.constant(Tensor::of_ints(known_dtype(x), {}, Ints{-1})), x));
}

void thresholded_relu(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  Value* passes = b.op("Greater", {x, number(b, x, node.attributes.real("alpha", 1))});
  b.replace(b.where(passes, x, number(b, x, 0)));
}

void celu(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  const double alpha = node.attributes.real("alpha", 1);
  if (alpha == 1) {
    b.replace(b.op("Elu", {x}));
    return;
  }
  require(alpha > 0, "its alpha must be positive");
  Value* scale = number(b, x, alpha);
  b.replace(b.mul(b.op("Elu", {b.div(x, scale)}), scale));
}

void hard_swish(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  b.replace(b.mul(x, b.op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}})));
}

void mish(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  b.replace(b.mul(x, b.op("Tanh", {b.op("Softplus", {x})})));
}

void swish(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  const double alpha = node.attributes.real("alpha", 1);
  b.replace(b.mul(x, b.op("Sigmoid", {alpha == 1 ? x : b.mul(x, number(b, x, alpha))})));
}

/// The exact form is spelled as PyTorch exports it, which runtimes recognise.
void gelu(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  const std::string form = node.attributes.text("approximate", "none");
  require(form == "none" || form == "tanh", "there is no approximation '{}'", form);
  if (form == "none") {
    Value* gate = b.op("Erf", {b.div(x, number(b, x, std::numbers::sqrt2))});
    Value* doubled = b.mul(x, b.add(gate, number(b, x, 1)));
    b.replace(b.mul(doubled, number(b, x, 0.5)));
    return;
  }
  // (1 + tanh(u)) / 2 is the sigmoid of 2u.
  const double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  Value* square = b.mul(x, x);
  Value* curve = b.mul(square, number(b, x, slope * 0.044715));
  b.replace(b.mul(x, b.op("Sigmoid", {b.mul(x, b.add(curve, number(b, x, slope)))})));
}

/// The attribute matters only to types that the older definition lacks.
void drop_saturate(Node& node, Crossing& /*b*/) { node.attributes.erase("saturate"); }

void keep_infinities(Node& node, Crossing& /*b*/) {
  const DType to = node.op == "Cast" ? node.attributes.dtype("to") : node.required_input(1)->dtype();
  require((to != DType::Float8E4M3FNUZ && to != DType::Float8E5M2FNUZ) || !node.attributes.flag("saturate", true),
          "a saturating cast to {} treats infinities differently", to);
  node.attributes.erase("round_mode");
}

void cast_like(Node& node, Crossing& b) {
  b.replace(b.cast(node.required_input(0), known_dtype(node.required_input(1))));
}

}  // namespace

std::span<const Step> elementwise_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      {7, "Add And Div Equal Greater Less Mul Or Pow PRelu Sub Xor", nullptr, broadcast_from_the_end},
      {8, "Max Mean Min Sum", without_broadcasting},
      introduced(9, "Sign", sign_by_order),
      introduced(10, "IsInf", is_inf_by_order),
      introduced(10, "Mod", mod_by_division),
      // It was an experimental operator before, with the same meaning.
      {10, "ThresholdedRelu", thresholded_relu},
      {11, "Clip", clip_bounds_to_attributes, clip_bounds_to_inputs},
      {11, "Equal", equal_floats_by_order},
      introduced(11, "Round", round_by_floor),
      introduced(12, "Celu", celu),
      {12, "Clip", clip_wide_types},
      introduced(12, "GreaterOrEqual LessOrEqual", or_equal),
      {12, "Max Min", integer_extreme_by_where},
      {12, "Pow", pow_in_one_float_type},
      introduced(14, "HardSwish", hard_swish),
      {14, "Relu", relu_integers},
      introduced(15, "CastLike", cast_like),
      introduced(18, "BitwiseNot", bitwise_not),
      introduced(18, "Mish", mish),
      {19, "Cast CastLike QuantizeLinear", drop_saturate},
      introduced(20, "Gelu", gelu),
      {24, "Cast CastLike", keep_infinities, keep_infinities},
      introduced(24, "Swish", swish),
  });
  return kSteps;
}

}  // namespace netgraft::opset
