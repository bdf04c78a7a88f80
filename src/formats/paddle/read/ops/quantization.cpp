// Quantised models, as QuantizeLinear and DequantizeLinear.
//
// Paddle's scale is the largest magnitude and ONNX's is one step. Paddle keeps the integers in floats, and its kernels
// never read the zero point.
#include <algorithm>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/rounding.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "formats/paddle/read/ops/uses.hpp"

namespace netgraft::paddle {
namespace {

constexpr double kSmallestMagnitude = 1e-30;

bool may_be_negative(const Value* magnitude) {
  if (magnitude->constant) return std::ranges::any_of(magnitude->constant->reals(), [](double x) { return x < 0; });
  const Node* maximum = magnitude->produced_by("ReduceMax");
  return maximum == nullptr || maximum->input(0)->produced_by("Abs") == nullptr;
}

/// Whether the node takes fractions of a few elements. A larger sum has last bits of its own in every runtime.
bool makes_fractions(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (is_among(node, "pool2d")) {
    return attributes.text("pooling_type", "max") == "avg" && !attributes.flag("adaptive") &&
           !attributes.flag("global_pooling");
  }
  if (is_among(node, "bilinear_interp")) return attributes.text("interp_method", "bilinear") != "nearest";
  return is_among(node, "mean scale");
}

/// Whether fractions of a value of the source are quantised again. Many then lie on a half, and its last bit decides.
bool is_requantized(const Value* value) {
  constexpr std::string_view kKeepingSteps =
      "add assign builtin.combine concat flatten pad3d pool2d relu relu6 reshape scale slice squeeze subtract "
      "transpose unsqueeze";
  const auto quantizes = [](const Use& use) {
    return use.index == 0 && (use.user->op.contains("fake_") || is_among(*use.user, "quantize_linear"));
  };
  return leads_to(value, kKeepingSteps, [&](const Use& use) {
    return makes_fractions(*use.user) && leads_to(use.user->output(0), kKeepingSteps, quantizes);
  });
}

struct Grid {
  explicit Grid(Context& c, Value* stated, int64_t channel_axis)
      : axis(channel_axis), is_signed(may_be_negative(stated)) {
    // How the scale is learnt.
    for (const char* name : {"moving_rate", "window_size"}) c.ignore(name);
    const int64_t bits = c.int_attr("bit_length", 8);
    require(bits >= 2 && bits <= 8, "{} bits are not supported, only 2 to 8", bits);
    highest = c.int_attr("qmax", (1 << (bits - 1)) - 1);
    lowest = c.int_attr("qmin", -highest - 1);
    require(lowest >= INT8_MIN && highest <= INT8_MAX && highest > 0,
            "only signed integers of up to 8 bits are supported");
    magnitude = c.cast(axis < 0 ? as_scalar(c, stated) : flattened(c, stated), DType::Float32);
    // A channel of zeros has no magnitude, but ONNX divides by the step.
    Value* positive = c.op("Max", {is_signed ? c.op("Abs", {magnitude}) : magnitude, c.real(kSmallestMagnitude)});
    step = c.div(positive, c.scalar_like(positive, static_cast<double>(highest)));
    zero = c.fill(c.shape_of(step), c.scalar(DType::Int8, 0));
  }

  Value* apply(Builder& b, std::string_view op, Value* x) const {
    return b.op(op, {x, step, zero}, axis < 0 ? Attributes() : Attributes{{"axis", axis}});
  }

  /// Lets the magnitude or the step broadcast against `x`.
  Value* aligned(Builder& b, Value* parameter, const Value* x) const {
    return axis < 0 ? parameter : b.unsqueeze(parameter, axis_range(1, x->rank() - axis));
  }

  /// The real numbers that `levels` stand for. ONNX's steps are positive, and round otherwise than Paddle's product.
  Value* restored(Context& c, Value* levels) const {
    Value* y = apply(c, "DequantizeLinear", levels);
    if (!is_requantized(c.source().output(0)))
      return is_signed ? c.mul(y, aligned(c, c.op("Sign", {magnitude}), y)) : y;
    Value* whole = c.op("Round", {c.div(y, aligned(c, step, y))});
    return c.div(c.mul(whole, aligned(c, magnitude, y)), c.real(static_cast<double>(highest)));
  }

  int64_t axis;
  bool is_signed;
  int64_t highest;
  int64_t lowest;
  Value* magnitude;
  Value* step;
  Value* zero;
};

/// The levels by Paddle's own arithmetic, before they are limited to their range.
Value* exact_levels(Builder& b, const Grid& grid, Value* x, bool rounds_to_even) {
  Value* magnitude = grid.aligned(b, grid.magnitude, x);
  Value* is_large = compare(b, "Greater", magnitude, kSmallestMagnitude);
  Value* inverse = b.op("Reciprocal", {b.where(is_large, magnitude, b.add(magnitude, b.real(1e-6)))});
  Value* factor = times(b, inverse, static_cast<double>(grid.highest));
  if (rounds_to_even) return b.op("Round", {b.mul(x, factor)});
  Value* low = b.op("Neg", {magnitude});
  return rounded_away(b, b.mul(b.op("Where", {b.op("Less", {x, low}), low, b.op("Min", {x, magnitude})}), factor));
}

/// round_type 1 has a symmetric range, and rounds a half away from zero.
Value* quantized(Context& c, const Grid& grid, Value* x, int64_t usual_rounding) {
  const bool rounds_to_even = c.int_attr("round_type", usual_rounding) == 0;
  const int64_t lowest = rounds_to_even ? grid.lowest : -grid.highest;
  x = c.cast(x, DType::Float32);
  // With such a step, even a layer's results are often exact halves.
  const auto known_step = constant_scalar(grid.step);
  const bool is_binary = known_step && std::exp2(std::round(std::log2(*known_step))) == *known_step;
  if (grid.is_signed || (is_binary && !rounds_to_even) || often_lies_on_half(x, grid.step)) {
    x = c.mul(exact_levels(c, grid, with_ordered_sums(c, x), rounds_to_even), grid.aligned(c, grid.step, x));
  }
  if (lowest != INT8_MIN || grid.highest != INT8_MAX) {
    Value* step = grid.aligned(c, grid.step, x);
    x = c.op("Max", {x, times(c, step, static_cast<double>(lowest))});
    if (grid.highest != INT8_MAX) x = c.op("Min", {x, times(c, step, static_cast<double>(grid.highest))});
  }
  return grid.apply(c, "QuantizeLinear", x);
}

Value* dequantized(Context& c, const Grid& grid, Value* x) {
  const Node* cast = x->produced_by("Cast");
  Value* integers = cast != nullptr && cast->input(0)->dtype() == DType::Int8 ? cast->input(0) : x;
  if (const auto stored = x->known_content(); stored && is_float(stored->dtype())) {
    const auto is_int8 = [](double value) {
      return value >= INT8_MIN && value <= INT8_MAX && value == std::trunc(value);
    };
    require(std::ranges::all_of(stored->reals(), is_int8), "its weights are not integers of 8 bits");
  }
  Value* y = grid.restored(c, c.cast(integers, DType::Int8));
  return is_float(x->dtype()) ? c.cast(y, x->dtype()) : y;
}

/// An observer only notes the range.
bool only_observes(Context& c) {
  if (!c.flag("only_observer")) return false;
  for (const Attribute& attribute : c.source().attributes) c.ignore(attribute.name);
  return true;
}

Outputs quantize(Context& c) {
  if (only_observes(c)) return c.input(0);
  const Grid grid(c, c.input(1), c.int_attr("quant_axis", 0));
  return c.cast(quantized(c, grid, c.input(0), 0), c.input(0)->dtype());
}

Outputs dequantize(Context& c) {
  if (only_observes(c)) return c.input(0);
  c.ignore("round_type");
  return dequantized(c, Grid(c, c.input(1), c.int_attr("quant_axis", 0)), c.input(0));
}

/// Training with simulated quantisation leaves these: there and back again, and the magnitude as a second result.
Outputs round_trip(Context& c, Value* magnitude, int64_t axis) {
  const Grid grid(c, magnitude, axis);
  return {c.cast(grid.restored(c, quantized(c, grid, c.input(0), 1)), c.input(0)->dtype()), magnitude};
}

Outputs round_trip_with_learnt_range(Context& c) { return round_trip(c, c.input(1), -1); }

Outputs round_trip_with_own_range(Context& c) {
  Value* x = c.input(0);
  Outputs results = round_trip(c, c.reduce("ReduceMax", c.op("Abs", {x}), all_axes(x), false), -1);
  results.values[1] = flattened(c, results.values[1]);
  return results;
}

Outputs round_trip_by_channel(Context& c) {
  Value* x = c.input(0);
  const int64_t axis = normalize_axis(c.int_attr("quant_axis", 0), x->rank());
  Ints others = all_axes(x);
  std::erase(others, axis);
  return round_trip(c, c.reduce("ReduceMax", c.op("Abs", {x}), others, false), axis);
}

Outputs observe(Context& c) {
  c.ignore("moving_rate");
  return c.input(0);
}

constexpr std::string_view kLinear = "X Scale ZeroPoint InAccum InState";

}  // namespace

Family quantization_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"dequantize_linear dequantize_linear_", "dequantize_linear", dequantize, kLinear, "Y"},
      {"fake_channel_wise_quantize_dequantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max",
       round_trip_by_channel, "X", "Out OutScale"},
      {"fake_quantize_dequantize_abs_max", "fake_quantize_dequantize_abs_max", round_trip_with_own_range, "X",
       "Out OutScale"},
      {"", "fake_quantize_dequantize_moving_average_abs_max", round_trip_with_learnt_range,
       "X InScale InAccum InState"},
      {"", "moving_average_abs_max_scale", observe, "X InAccum InState"},
      {"quantize_linear quantize_linear_", "quantize_linear", quantize, kLinear, "Y"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
