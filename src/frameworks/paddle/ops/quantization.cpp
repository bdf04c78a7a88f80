// Quantised models, as QuantizeLinear and DequantizeLinear.
//
// Paddle's scale is the largest magnitude and ONNX's is one step. Paddle keeps the integers in floats, and its kernels
// never read the zero point.
#include <algorithm>
#include <cmath>

#include "frameworks/paddle/ops/families.hpp"

namespace netgraft::paddle {
namespace {

struct Grid {
  explicit Grid(Context& c, Value* magnitude, int64_t channel_axis) : axis(channel_axis) {
    // How the scale is learnt.
    for (const char* name : {"moving_rate", "window_size"}) c.ignore(name);
    const int64_t bits = c.int_attr("bit_length", 8);
    require(bits >= 2 && bits <= 8, "{} bits are not supported, only 2 to 8", bits);
    highest = c.int_attr("qmax", (1 << (bits - 1)) - 1);
    lowest = c.int_attr("qmin", -highest - 1);
    require(lowest >= INT8_MIN && highest <= INT8_MAX && highest > 0,
            "only signed integers of up to 8 bits are supported");
    magnitude = axis < 0 ? as_scalar(c, magnitude) : flattened(c, magnitude);
    // A channel of zeros has no magnitude, but ONNX divides by the step.
    Value* positive = c.op("Max", {c.cast(magnitude, DType::Float32), c.scalar(DType::Float32, 1e-30)});
    step = c.div(positive, c.scalar_like(positive, static_cast<double>(highest)));
    zero = c.fill(c.shape_of(step), c.scalar(DType::Int8, 0));
  }

  Value* apply(Builder& b, std::string_view op, Value* x) const {
    return b.op(op, {x, step, zero}, axis < 0 ? Attributes() : Attributes{{"axis", axis}});
  }

  int64_t axis;
  int64_t highest;
  int64_t lowest;
  Value* step;
  Value* zero;
};

/// round_type 1 has a symmetric range. It also rounds a half away from zero, where ONNX rounds it to the even number.
Value* quantized(Context& c, const Grid& grid, Value* x, int64_t usual_rounding) {
  const int64_t lowest = c.int_attr("round_type", usual_rounding) == 0 ? grid.lowest : -grid.highest;
  x = c.cast(x, DType::Float32);
  if (lowest != INT8_MIN || grid.highest != INT8_MAX) {
    Value* step = grid.axis < 0 ? grid.step : c.unsqueeze(grid.step, axis_range(1, x->rank() - grid.axis));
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
  Value* y = grid.apply(c, "DequantizeLinear", c.cast(integers, DType::Int8));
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
  return {c.cast(grid.apply(c, "DequantizeLinear", quantized(c, grid, c.input(0), 1)), c.input(0)->dtype()), magnitude};
}

Outputs round_trip_with_learnt_range(Context& c) { return round_trip(c, c.input(1), -1); }

Outputs round_trip_with_own_range(Context& c) {
  Value* x = c.input(0);
  return round_trip(c, flattened(c, c.reduce("ReduceMax", c.op("Abs", {x}), all_axes(x), false)), -1);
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

constexpr auto kOperators = std::to_array<Operator>({
    {"dequantize_linear dequantize_linear_", "dequantize_linear", dequantize, kLinear, "Y"},
    {"fake_channel_wise_quantize_dequantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max",
     round_trip_by_channel, "X", "Out OutScale"},
    {"fake_quantize_dequantize_abs_max", "fake_quantize_dequantize_abs_max", round_trip_with_own_range, "X",
     "Out OutScale"},
    {"", "fake_quantize_dequantize_moving_average_abs_max", round_trip_with_learnt_range, "X InScale InAccum InState"},
    {"", "moving_average_abs_max_scale", observe, "X InAccum InState"},
    {"quantize_linear quantize_linear_", "quantize_linear", quantize, kLinear, "Y"},
});

}  // namespace

Family quantization_ops() { return kOperators; }

}  // namespace netgraft::paddle
