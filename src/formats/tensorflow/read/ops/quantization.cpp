// Simulated quantisation, as QuantizeLinear and DequantizeLinear where the range is fixed and fits 8 bits.
//
// TensorFlow mostly rounds a half up, and ONNX to the even number. So values go through TensorFlow's own arithmetic
// first, and the pair then changes nothing. That would keep a runtime from fusing the pair with the layer before it,
// and is left out where it decides nothing: for values that are on the grid already, and after a layer with quantised
// weights, unless its scales put results on halves. Otherwise such a layer's own rounding decides those few.
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "analysis/traits.hpp"
#include "builder/arithmetic.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"

namespace netgraft::tensorflow {
namespace {

/// The integers from `lowest` to `highest` stand for (integer - zero) * step. Values are scalars, or hold one number
/// for each channel and broadcast against the operand.
struct Grid {
  int64_t lowest;
  int64_t highest;
  Value* step;
  Value* zero;
  Value* minimum;  ///< These two are what the operand is clamped to.
  Value* maximum;
  std::optional<int64_t> axis;
};

bool all_elements(const Value* x, const std::function<bool(double)>& holds) {
  return x->constant && std::ranges::all_of(x->constant->reals(), holds);
}

bool only_moves_values(const Node& node) {
  return is_reshaping(node) || node.is("Transpose") || node.is("MaxPool") || node.is("Relu") || node.is("Slice") ||
         node.is("Identity") || (node.is("Pad") && pad_value(node) == 0);
}

/// The steps of the DequantizeLinear that the values of `x` come from. Empty if there is none.
Reals steps_of(const Value* x) {
  while (x->producer() != nullptr && only_moves_values(*x->producer())) x = x->producer()->input(0);
  const Node* source = x->produced_by("DequantizeLinear");
  return source != nullptr && source->input(1)->constant ? source->input(1)->constant->reals() : Reals();
}

/// The Conv or MatMul whose result `x` is, but for a bias and an activation that clips.
const Node* layer_before(const Value* x) {
  while (const Node* node = x->producer()) {
    if (node->is("Conv") || node->is("MatMul")) return node;
    const bool adds_bias = node->is("Add") && node->input(1)->constant;
    if (!adds_bias && !node->is("Clip") && !only_moves_values(*node)) return nullptr;
    x = node->input(0);
  }
  return nullptr;
}

/// Whether a small multiple of `unit` lies halfway between two whole numbers.
bool reaches_halves(double unit) {
  constexpr int kLargestMultiple = 512;
  constexpr double kRoundings = 8 * FLT_EPSILON;
  for (int multiple = 1; multiple <= kLargestMultiple; ++multiple) {
    const double value = multiple * unit;
    if (std::abs(value - std::floor(value) - 0.5) <= kRoundings * value) return true;
  }
  return false;
}

/// Whether it makes no difference to `x` which way a half is rounded, on a grid of that step.
bool avoids_halves(const Value* x, double step) {
  if (steps_of(x) == Reals{step}) return true;
  if (const Node* join = x->produced_by("Concat")) {
    return std::ranges::all_of(join->inputs(), [&](const Value* part) { return steps_of(part) == Reals{step}; });
  }
  const Node* layer = layer_before(x);
  if (layer == nullptr || std::exp2(std::round(std::log2(step))) == step) return false;
  const Reals of_weights = steps_of(layer->input(1));
  const Reals of_input = steps_of(layer->input(0));
  if (of_weights.empty() || of_input.size() > 1) return false;
  // An input that isn't quantised may well hold whole numbers.
  const double unit = (of_input.empty() ? 1 : of_input[0]) / step;
  return std::ranges::none_of(of_weights, [&](double weight) { return reaches_halves(weight * unit); });
}

Value* clamped(Builder& b, Value* x, const Grid& grid) {
  const auto low = grid.axis ? std::nullopt : constant_scalar(grid.minimum);
  const auto high = grid.axis ? std::nullopt : constant_scalar(grid.maximum);
  if (low && high && *low <= *high && x->dtype() == DType::Float32) return clipped(b, x, *low, *high);
  return b.op("Max", {b.op("Min", {x, grid.maximum}), grid.minimum});
}

/// `exact` is the node's result by TensorFlow's arithmetic.
Value* with_pair(Context& c, const Grid& grid, Value* exact) {
  Value* x = c.input(0);
  const auto is_usable = [](double step) { return step >= FLT_MIN && step <= FLT_MAX; };
  if (x->dtype() != DType::Float32 || grid.highest - grid.lowest > UINT8_MAX || !all_elements(grid.step, is_usable) ||
      !grid.zero->constant || c.target_opset() < (grid.axis ? 13 : 10)) {
    return exact;
  }
  const bool is_empty = constant_scalar(grid.minimum) == constant_scalar(grid.maximum);
  if (grid.axis || is_empty || !avoids_halves(x, constant_scalar(grid.step).value())) {
    x = exact;
  } else if (grid.highest - grid.lowest < UINT8_MAX) {
    x = clamped(c, x, grid);
  }

  // A range around its middle becomes int8 with a zero point of 0, which is all that some runtimes take.
  const int64_t middle = (grid.lowest + grid.highest + 1) / 2;
  const bool is_signed = all_elements(grid.zero, [&](double zero) { return zero == static_cast<double>(middle); });
  const auto listed = [&](Value* parameter) { return c.reshape(parameter, grid.axis ? Ints{-1} : Ints()); };
  Value* step = listed(grid.step);
  Value* zero =
      is_signed ? c.fill(c.shape_of(step), c.scalar(DType::Int8, 0)) : c.cast(listed(grid.zero), DType::UInt8);
  const Attributes attributes = grid.axis ? Attributes{{"axis", *grid.axis}} : Attributes();
  Value* integers = nullptr;
  if (x->constant) {
    integers = c.cast(c.op("Round", {c.div(x, grid.step)}), DType::Int32);
    if (!is_signed) integers = c.add(integers, c.cast(grid.zero, DType::Int32));
    integers = c.cast(integers, zero->dtype());
  } else {
    integers = c.op("QuantizeLinear", {x, step, zero}, attributes);
  }
  return c.op("DequantizeLinear", {integers, step, zero}, attributes);
}

/// The range is shifted until zero is one of its levels.
Outputs fake_quantize(Context& c, Value* minimum, Value* maximum, std::optional<int64_t> axis) {
  const int64_t bits = c.int_attr("num_bits", 8);
  require(bits >= 2 && bits <= 16, "its num_bits should be from 2 to 16, not {}", bits);
  Grid grid{.lowest = c.flag("narrow_range") ? 1 : 0, .highest = (1 << bits) - 1, .axis = axis};
  const auto number = [&](double value) { return c.scalar(DType::Float32, value); };
  Value* intervals = number(grid.highest - grid.lowest);
  // A range from 0 to 0 gives zeros, for which any step will do.
  Value* is_unset = c.op("And", {compare(c, "Equal", minimum, 0), compare(c, "Equal", maximum, 0)});
  Value* width = c.op("Where", {is_unset, number(1), c.sub(maximum, minimum)});
  grid.step = c.div(width, intervals);
  Value* ideal_zero = c.op("Sub", {number(grid.lowest), c.div(minimum, grid.step)});
  grid.zero = round_half_up(c, clipped(c, ideal_zero, grid.lowest, grid.highest));
  const auto value_of = [&](int64_t level) { return c.mul(c.sub(number(level), grid.zero), grid.step); };
  grid.minimum = value_of(grid.lowest);
  grid.maximum = c.op("Where", {is_unset, number(0), value_of(grid.highest)});

  Value* shifted = c.sub(clamped(c, c.input(0), grid), grid.minimum);
  // The kernels differ in this, and so in which side of a half they land on.
  Value* steps =
      c.source_op() == "FakeQuantWithMinMaxVars" ? c.div(shifted, grid.step) : c.mul(shifted, c.div(intervals, width));
  steps = c.sub(steps, c.sub(grid.zero, number(grid.lowest)));
  return with_pair(c, grid, c.mul(c.op("Floor", {c.add(steps, number(0.5))}), grid.step));
}

Outputs with_stated_range(Context& c) {
  const double minimum = c.real_attr("min", -6);
  const double maximum = c.real_attr("max", 6);
  require(minimum < maximum, "its min should be below its max");
  Value* low = c.scalar(DType::Float32, minimum);
  return fake_quantize(c, low, c.scalar_like(low, maximum), std::nullopt);
}

Outputs with_learnt_range(Context& c) { return fake_quantize(c, c.input(1), c.input(2), std::nullopt); }
Outputs with_range_by_channel(Context& c) { return fake_quantize(c, c.input(1), c.input(2), c.input(0)->rank() - 1); }

/// The lower end of the range if `index` is 1, and the upper if it is 2.
Value* range_end(Context& c, size_t index, bool is_given, std::optional<int64_t> axis) {
  Value* x = c.input(0);
  Value* stated = c.optional_input(index);
  if (stated == nullptr) stated = c.scalar_like(x, c.real_attr(index == 1 ? "input_min" : "input_max", 0));
  if (is_given) return axis ? c.unsqueeze(stated, axis_range(1, x->rank() - *axis)) : stated;
  const char* op = index == 1 ? "ReduceMin" : "ReduceMax";
  if (!axis) return c.op(op, {x}, {{"keepdims", 0}});
  Ints others = axis_range(0, x->rank());
  std::erase(others, *axis);
  return c.reduce(op, x, others, true);
}

/// Zero keeps its integer, and the end of the range that needs the larger step decides it.
Outputs quantize_and_dequantize(Context& c) {
  Value* x = c.input(0);
  require(bit_width(x->dtype()) >= 32, "simulated quantisation in {} is not supported", x->dtype());
  const bool has_bits_operand = c.optional_input(3) != nullptr;
  const int64_t bits = has_bits_operand ? c.int_input(3, "number of bits") : c.int_attr("num_bits", 8);
  require(bits > 0 && bits < 62, "its number of bits should be from 1 to 61, not {}", bits);
  const bool is_signed = c.flag("signed_input", true);
  const bool is_given = c.flag("range_given", has_bits_operand);
  Grid grid{.highest = (int64_t{1} << (is_signed ? bits - 1 : bits)) - 1};
  const bool is_narrow = c.flag("narrow_range");
  if (is_signed) grid.lowest = is_narrow ? -grid.highest : -grid.highest - 1;
  if (const int64_t axis = c.int_attr("axis", -1); axis != -1) grid.axis = normalize_axis(axis, x->rank());

  Value* minimum = range_end(c, 1, is_given, grid.axis);
  Value* maximum = range_end(c, 2, is_given, grid.axis);
  Value* lowest = c.scalar_like(x, grid.lowest);
  Value* highest = c.scalar_like(x, grid.highest);
  const auto scale_for = [&](Value* level, Value* end) {
    return c.op("Where", {compare(c, "Greater", c.mul(level, end), 0), c.div(level, end),
                          c.scalar_like(x, x->dtype() == DType::Float32 ? FLT_MAX : DBL_MAX)});
  };
  const Values scales{scale_for(lowest, minimum), scale_for(highest, maximum)};
  Value* by_minimum = c.op("Less", scales);
  grid.step = c.op("Where", {by_minimum, c.div(minimum, lowest), c.div(maximum, highest)});
  grid.zero = c.fill(c.shape_of(grid.step), c.scalar_like(x, 0));
  grid.minimum = c.where(by_minimum, minimum, c.mul(lowest, grid.step));
  grid.maximum = c.where(by_minimum, c.mul(highest, grid.step), maximum);

  Value* steps = c.op("Mul", {is_given ? clamped(c, x, grid) : x, c.op("Min", scales)});
  const bool to_even = c.choice_attr("round_mode", {"HALF_TO_EVEN", "HALF_UP"}) == "HALF_TO_EVEN";
  steps = to_even ? c.op("Round", {steps}) : c.op("Floor", {c.add(steps, c.scalar_like(x, 0.5))});
  Value* exact = c.mul(steps, grid.step);
  // Without a given range nothing is clamped, so what is negative may not fit the unsigned integers.
  return is_given || is_signed ? with_pair(c, grid, exact) : exact;
}

}  // namespace

Family quantization_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"FakeQuantWithMinMaxArgs", with_stated_range},
      {"FakeQuantWithMinMaxVars", with_learnt_range},
      {"FakeQuantWithMinMaxVarsPerChannel", with_range_by_channel},
      {"QuantizeAndDequantize", quantize_and_dequantize},
      {"QuantizeAndDequantizeV2", quantize_and_dequantize},
      {"QuantizeAndDequantizeV3", quantize_and_dequantize},
      {"QuantizeAndDequantizeV4", quantize_and_dequantize},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
