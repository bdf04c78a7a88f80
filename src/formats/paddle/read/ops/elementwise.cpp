#include <cmath>
#include <numbers>

#include "builder/arithmetic.hpp"
#include "builder/rounding.hpp"
#include "builder/statistics.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

using Binary = Value* (*)(Builder&, Value*, Value*);

/// In a ProgramDesc the operand of lower rank may start at `axis`, instead of ending where the other does.
Values aligned_operands(Context& c) {
  Values operands{c.input(0), c.input(1)};
  int64_t axis = c.int_attr("axis", -1);
  if (axis == -1 || operands[0]->rank() == operands[1]->rank()) return operands;
  const int64_t rank = std::max(operands[0]->rank(), operands[1]->rank());
  Value*& lower = operands[operands[0]->rank() == rank ? 1 : 0];
  if (axis < 0) axis += rank - lower->rank() + 1;
  require(axis >= 0 && axis <= rank, "axis {} is out of range for rank {}", axis, rank);
  const int64_t room = rank - axis;
  if (lower->rank() == 0) return operands;
  lower = lower->rank() > room ? c.squeeze(lower, axis_range(room, lower->rank()))
                               : c.unsqueeze(lower, axis_range(lower->rank(), room));
  return operands;
}

template <OpName op>
Outputs unary(Context& c) {
  return widened_op(c, op.view(), {c.input(0)});
}

/// Integers give float32.
Value* real_input(Context& c) {
  return is_float(c.input(0)->dtype()) ? c.input(0) : c.cast(c.input(0), DType::Float32);
}

template <OpName op>
Outputs real_function(Context& c) {
  return c.op(op.view(), {real_input(c)});
}

template <OpName op>
Outputs rounding(Context& c) {
  return is_float(c.input(0)->dtype()) ? c.op(op.view(), {c.input(0)}) : c.input(0);
}

template <OpName op>
Outputs binary(Context& c) {
  return widened_op(c, op.view(), aligned_operands(c));
}

template <Binary function>
Outputs computed_by(Context& c) {
  const Values operands = aligned_operands(c);
  const DType wide = widely_supported(operands[0]->dtype());
  Value* left = c.cast(operands[0], wide);
  return c.cast(function(c, left, c.cast(operands[1], wide)), operands[0]->dtype());
}

template <OpName op>
Outputs comparison(Context& c) {
  Values operands = aligned_operands(c);
  for (Value*& operand : operands) operand = c.cast(operand, widely_supported(operand->dtype()));
  return c.op(op.view(), operands);
}

Outputs not_equal(Context& c) { return c.op("Not", comparison<"Equal">(c).values); }

template <OpName op>
Outputs logical(Context& c) {
  Values operands;
  for (size_t i = 0; i < c.inputs().size(); ++i) operands.push_back(c.cast(c.input(i), DType::Bool));
  return c.op(op.view(), operands);
}

template <OpName op>
Outputs bitwise(Context& c) {
  return c.op(std::string(c.input(0)->dtype() == DType::Bool ? "" : "Bitwise").append(op.view()), c.inputs());
}

Outputs rsqrt(Context& c) { return c.op("Reciprocal", {c.op("Sqrt", {real_input(c)})}); }
Outputs square(Context& c) { return widened_op(c, "Mul", {c.input(0), c.input(0)}); }
Outputs log2(Context& c) { return logarithm(c, real_input(c), 2); }
Outputs log10(Context& c) { return logarithm(c, real_input(c), 10); }
Outputs log1p(Context& c) { return log_one_plus(c, real_input(c)); }
Outputs expm1(Context& c) { return exp_minus_one(c, real_input(c)); }
Outputs finite(Context& c) { return is_finite(c, real_input(c)); }
Outputs truncate(Context& c) { return truncated_divide(c, c.input(0), c.scalar_like(c.input(0), 1)); }

Outputs atan2(Context& c) {
  const DType dtype = is_float(c.input(0)->dtype()) ? c.input(0)->dtype() : DType::Float64;
  Value* y = c.cast(c.input(0), dtype);
  return arc_tangent(c, y, c.cast(c.input(1), dtype));
}

/// Paddle 3 rounds a half to the even neighbour, and earlier releases away from zero.
Outputs round(Context& c) {
  Value* x = c.input(0);
  const int64_t decimals = c.int_attr("decimals", 0);
  if (!is_float(x->dtype())) {
    require(decimals >= 0, "integers can't be rounded to {} decimals", decimals);
    return x;
  }
  return is_pir(c) ? rounded_to(c, x, decimals) : rounded_away(c, x);
}

/// For integers the factor and the bias are cut to integers first.
Outputs scale(Context& c) {
  const DType dtype = widely_supported(c.input(0)->dtype());
  Value* factor = scalar_argument(c, 1, "scale", dtype, 1);
  Value* bias = scalar_argument(c, 2, "bias", dtype, 0);
  const auto scaled = [&](Value* x) { return constant_scalar(factor) == 1 ? x : c.mul(x, factor); };
  const auto shifted = [&](Value* x) { return constant_scalar(bias) == 0 ? x : c.add(x, bias); };
  Value* x = c.cast(c.input(0), dtype);
  return c.cast(c.flag("bias_after_scale", true) ? shifted(scaled(x)) : scaled(shifted(x)), c.input(0)->dtype());
}

Outputs power(Context& c) {
  Value* x = c.input(0);
  return widened_op(c, "Pow", {x, scalar_argument(c, 1, either_name(c, "y", "factor"), x->dtype(), 1)});
}

Outputs clip(Context& c) {
  Value* x = c.input(0);
  Value* low = scalar_argument(c, 1, "min", x->dtype(), -HUGE_VAL);
  Value* high = scalar_argument(c, 2, "max", x->dtype(), HUGE_VAL);
  // ONNX Runtime's Clip misorders large int64, which Min and Max are guarded against.
  if (x->dtype() == DType::Int64) return widened_op(c, "Min", {widened_op(c, "Max", {x, low}), high});
  return widened_op(c, "Clip", {x, low, high});
}

Outputs cast(Context& c) {
  c.ignore("in_dtype");  // The operand has its own.
  const DType dtype = type_attr(c, either_name(c, "out_dtype", "dtype"), DType::Undefined);
  require(is_arithmetic(dtype), "a cast to {} is not supported", dtype);
  return c.cast(c.input(0), dtype);
}

Outputs add_all(Context& c) { return sum_of(c, required_list(c, 0)); }
Outputs where(Context& c) { return select(c, c.input(0), c.input(1), c.input(2)); }

Outputs masked_fill(Context& c) {
  Value* mask = c.cast(c.input(1), DType::Bool);
  return select(c, mask, c.cast(c.input(2), c.input(0)->dtype()), c.input(0));
}

/// The first releases ask about the whole tensor.
template <OpName op>
Outputs holds_anywhere(Context& c) {
  return c.unsqueeze(any_true(c, c.op(op.view(), {real_input(c)}), all_axes(c.input(0)), false), {0});
}

Outputs all_finite(Context& c) {
  return c.unsqueeze(all_true(c, is_finite(c, real_input(c)), all_axes(c.input(0)), false), {0});
}

/// Without an epsilon nothing is clipped.
Outputs logit(Context& c) {
  Value* x = real_input(c);
  const double margin = c.real_attr("eps", 1e-6);
  if (margin > 0) x = c.op("Clip", {x, c.scalar_like(x, margin), c.scalar_like(x, 1 - margin)});
  return c.op("Log", {c.div(x, c.sub(c.scalar_like(x, 1), x))});
}

template <OpName op>
Outputs ignoring_nan(Context& c) {
  const Values operands = aligned_operands(c);
  return extreme_ignoring_nan(c, op.view(), operands[0], operands[1]);
}

Outputs heaviside(Context& c) {
  const Values operands = aligned_operands(c);
  Value* step = c.cast(compare(c, "Greater", operands[0], 0), operands[0]->dtype());
  return select(c, compare(c, "Equal", operands[0], 0), operands[1], step);
}

/// A ProgramDesc has it as text.
double tolerance(Context& c, size_t index, std::string_view name, std::string_view fallback) {
  if (is_pir(c) || c.optional_input(index) != nullptr) return known_number(c, index, name, 0);
  const auto number = parse_real(c.text_attr(name, fallback));
  require(number.has_value(), "its {} is no number", name);
  return *number;
}

Outputs close(Context& c) {
  return is_close(c, c.input(0), c.input(1), tolerance(c, 2, "rtol", "1e-5"), tolerance(c, 3, "atol", "1e-8"),
                  c.flag("equal_nan"));
}

Outputs all_close(Context& c) {
  Value* mask = close(c).values[0];
  return all_true(c, mask, all_axes(mask), false);
}

Outputs equal_all(Context& c) { return are_equal(c, c.input(0), c.input(1)); }

Outputs lerp(Context& c) { return c.add(c.input(0), c.mul(c.input(2), c.sub(c.input(1), c.input(0)))); }

}  // namespace

Family elementwise_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"abs", "abs", unary<"Abs">},
      {"acos", "acos", real_function<"Acos">},
      {"acosh", "acosh", real_function<"Acosh">},
      {"add", "elementwise_add", binary<"Add">, "X Y"},
      {"add_n", "sum", add_all},
      {"allclose", "allclose", all_close, "Input Other Rtol Atol"},
      {"asin", "asin", real_function<"Asin">},
      {"asinh", "asinh", real_function<"Asinh">},
      {"atan", "atan", real_function<"Atan">},
      {"atan2", "atan2", atan2, "X1 X2"},
      {"atanh", "atanh", real_function<"Atanh">},
      {"bitwise_and", "bitwise_and", bitwise<"And">, "X Y"},
      {"bitwise_not", "bitwise_not", bitwise<"Not">},
      {"bitwise_or", "bitwise_or", bitwise<"Or">, "X Y"},
      {"bitwise_xor", "bitwise_xor", bitwise<"Xor">, "X Y"},
      {"cast", "cast", cast},
      {"ceil", "ceil", rounding<"Ceil">},
      {"clip", "clip", clip, "X Min Max"},
      {"cos", "cos", real_function<"Cos">},
      {"cosh", "cosh", real_function<"Cosh">},
      {"divide", "elementwise_div", binary<"Div">, "X Y"},
      {"elementwise_pow", "elementwise_pow", binary<"Pow">, "X Y"},
      {"equal", "equal", comparison<"Equal">, "X Y"},
      {"equal_all", "equal_all", equal_all, "X Y"},
      {"erf", "erf", real_function<"Erf">},
      {"exp", "exp", real_function<"Exp">},
      {"expm1", "expm1", expm1},
      {"floor", "floor", rounding<"Floor">},
      {"floor_divide", "elementwise_floordiv", computed_by<floored_quotient>, "X Y"},
      {"fmax", "elementwise_fmax", ignoring_nan<"Max">, "X Y"},
      {"fmin", "elementwise_fmin", ignoring_nan<"Min">, "X Y"},
      {"greater_equal", "greater_equal", comparison<"GreaterOrEqual">, "X Y"},
      {"greater_than", "greater_than", comparison<"Greater">, "X Y"},
      {"heaviside", "elementwise_heaviside", heaviside, "X Y"},
      {"isclose", "isclose", close, "Input Other Rtol Atol"},
      {"isfinite", "isfinite_v2", finite},
      {"", "isfinite", all_finite},
      {"isinf", "isinf_v2", real_function<"IsInf">},
      {"", "isinf", holds_anywhere<"IsInf">},
      {"isnan", "isnan_v2", real_function<"IsNaN">},
      {"", "isnan", holds_anywhere<"IsNaN">},
      {"lerp", "lerp", lerp, "X Y Weight"},
      {"less_equal", "less_equal", comparison<"LessOrEqual">, "X Y"},
      {"less_than", "less_than", comparison<"Less">, "X Y"},
      {"log", "log", real_function<"Log">},
      {"log10", "log10", log10},
      {"log1p", "log1p", log1p},
      {"log2", "log2", log2},
      {"logical_and", "logical_and", logical<"And">, "X Y"},
      {"logical_not", "logical_not", logical<"Not">},
      {"logical_or", "logical_or", logical<"Or">, "X Y"},
      {"logical_xor", "logical_xor", logical<"Xor">, "X Y"},
      {"logit", "logit", logit},
      {"masked_fill", "", masked_fill},
      {"maximum", "elementwise_max", binary<"Max">, "X Y"},
      {"minimum", "elementwise_min", binary<"Min">, "X Y"},
      {"multiply", "elementwise_mul", binary<"Mul">, "X Y"},
      {"not_equal", "not_equal", not_equal, "X Y"},
      {"pow", "pow", power, "X FactorTensor"},
      {"reciprocal", "reciprocal", real_function<"Reciprocal">},
      {"remainder", "elementwise_mod", computed_by<floor_modulo>, "X Y"},
      {"round", "round", round},
      {"rsqrt", "rsqrt", rsqrt},
      {"scale", "scale", scale, "X ScaleTensor"},
      {"sign", "sign", unary<"Sign">},
      {"sin", "sin", real_function<"Sin">},
      {"sinh", "sinh", real_function<"Sinh">},
      {"sqrt", "sqrt", real_function<"Sqrt">},
      {"square", "square", square},
      {"subtract", "elementwise_sub", binary<"Sub">, "X Y"},
      {"tan", "tan", real_function<"Tan">},
      {"trunc", "trunc", truncate},
      {"where", "where", where, "Condition X Y"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
