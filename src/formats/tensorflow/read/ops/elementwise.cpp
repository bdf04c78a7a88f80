// Element-wise arithmetic, comparison, logic and casts. The forms are plain, so that fusions can match them.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "builder/arithmetic.hpp"
#include "builder/complex.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

template <Value* (*build)(Builder&, Value*)>
Outputs unary(Context& c) {
  return build(c, c.input(0));
}

template <Value* (*build)(Builder&, Value*, Value*)>
Outputs binary(Context& c) {
  return build(c, c.input(0), c.input(1));
}

template <OpName op>
Outputs in_wide_type(Context& c) {
  return widened_op(c, op.view(), {c.input(0), c.input(1)});
}

Outputs add(Context& c) { return c.op(c.input(0)->dtype() == DType::String ? "StringConcat" : "Add", c.inputs()); }

Outputs add_all(Context& c) {
  c.ignore("shape");  // Of every operand.
  return sum_of(c, c.inputs());
}

Value* square(Builder& b, Value* x) { return b.mul(x, x); }

Outputs squared_difference(Context& c) {
  Value* difference = c.sub(c.input(0), c.input(1));
  if (!is_complex(difference->dtype())) return square(c, difference);
  // One of the two factors is conjugated.
  return complex_cast(c, squared_size(c, complex_parts(c, difference)), difference->dtype());
}

Outputs reciprocal_root(Context& c) { return c.op("Reciprocal", {c.op("Sqrt", {c.input(0)})}); }

/// Whether the node is the erfc(-x / sqrt(2)) of a GELU, which is then to be fused.
bool is_part_of_gelu(const Context& c) {
  const Node* scaling = c.input(0)->producer();
  if (scaling == nullptr || (!scaling->is("Mul") && !scaling->is("Div"))) return false;
  const auto is_root = [](const Value* x) {
    const double size = std::abs(constant_scalar(x).value_or(0));
    return std::abs(size - std::numbers::sqrt2) < 1e-2 || std::abs((2 * size) - std::numbers::sqrt2) < 1e-2;
  };
  const auto multiplies_data = [](const Use& use) {
    return use.user->op == "Mul" &&
           std::ranges::none_of(use.user->inputs(), [](const Value* x) { return x->constant.has_value(); });
  };
  return std::ranges::any_of(scaling->inputs(), is_root) &&
         std::ranges::all_of(c.source().output()->uses(), multiplies_data);
}

/// Far out, 1 - erf(x) is all rounding error, and then 0. A continued fraction takes over there.
Outputs erf_complement(Context& c) {
  Value* x = c.input(0);
  if (is_part_of_gelu(c)) return c.sub(c.scalar_like(x, 1), c.op("Erf", {x}));
  if (bit_width(x->dtype()) < 32) x = c.cast(x, DType::Float32);
  const bool is_double = x->dtype() == DType::Float64;
  const double threshold = is_double ? 3 : 1.5;
  constexpr double kAllZero = 30;
  Value* far = c.op("Min", {c.op("Max", {x, c.scalar_like(x, threshold)}), c.scalar_like(x, kAllZero)});
  Value* squared = square(c, far);
  const int depth = is_double ? 12 : 7;
  Value* fraction = c.add(squared, c.scalar_like(x, (2 * depth) + 0.5));
  for (int k = depth; k > 0; --k) {
    Value* quotient = c.div(c.scalar_like(x, k * (k - 0.5)), fraction);
    fraction = c.sub(c.add(squared, c.scalar_like(x, (2 * k) - 1.5)), quotient);
  }
  Value* factor = c.div(times(c, far, std::numbers::inv_sqrtpi), fraction);
  Value* tail = c.mul(factor, c.op("Exp", {c.op("Neg", {squared})}));
  Value* near = c.sub(c.scalar_like(x, 1), c.op("Erf", {x}));
  return c.cast(c.where(compare(c, "Less", x, threshold), near, tail), c.input(0)->dtype());
}

Value* reciprocal(Builder& b, Value* x) {
  return is_float(x->dtype()) ? b.op("Reciprocal", {x}) : b.div(b.scalar_like(x, 1), x);
}

Value* sign(Builder& b, Value* x) { return widened_op(b, "Sign", {x}); }

Value* power(Builder& b, Value* x, Value* y) {
  Value* base = widened(b, x);
  return b.cast(raised(b, base, widened(b, y)), x->dtype());
}

/// Runtimes have only the sine in float64, which position encodings are often computed in.
Value* cosine(Builder& b, Value* x) {
  if (x->dtype() != DType::Float64) return b.op("Cos", {x});
  return b.op("Sin", {b.sub(b.scalar_like(x, std::numbers::pi / 2), x)});
}

Value* tangent(Builder& b, Value* x) {
  return x->dtype() == DType::Float64 ? b.op("Div", {b.op("Sin", {x}), cosine(b, x)}) : b.op("Tan", {x});
}

/// Ties go to the even neighbour in both. tf.round leaves integers out, and its kernel for them gives zeros.
Value* round(Builder& b, Value* x) {
  require(is_float(x->dtype()), "rounding {} is not supported", x->dtype());
  return b.op("Round", {x});
}

/// Selects rather than multiplies, so that a NaN in `result` doesn't get through.
Value* zero_where_zero(Builder& b, Value* tested, Value* result) {
  return b.where(compare(b, "Equal", tested, 0), b.scalar_like(result, 0), result);
}

Value* divide_no_nan(Builder& b, Value* x, Value* y) { return zero_where_zero(b, y, b.div(x, y)); }
Value* multiply_no_nan(Builder& b, Value* x, Value* y) { return zero_where_zero(b, y, b.mul(x, y)); }
Value* x_divided_by_y(Builder& b, Value* x, Value* y) { return zero_where_zero(b, x, b.div(x, y)); }
Value* x_log_y(Builder& b, Value* x, Value* y) { return multiply_no_nan(b, b.op("Log", {y}), x); }
Value* x_log_one_plus_y(Builder& b, Value* x, Value* y) { return multiply_no_nan(b, log_one_plus(b, y), x); }

/// IsInf took 16-bit floats only from opset 20 on.
Value* is_infinite(Builder& b, Value* x) {
  return b.op("IsInf", {bit_width(x->dtype()) < 32 ? b.cast(x, DType::Float32) : x});
}

/// ONNX has no way to raise the error.
Outputs unchecked(Context& c) {
  c.ignore("message");
  return c.input(0);
}

Outputs clip(Context& c) {
  Value* x = c.input(0);
  const auto low = constant_scalar(c.input(1));
  const auto high = constant_scalar(c.input(2));
  if (is_float(x->dtype()) && low && high && *low <= *high) {
    return c.clip(x, c.scalar_like(x, *low), c.scalar_like(x, *high));
  }
  // Where the bounds cross, the lower one wins. In ONNX's Clip the upper one does.
  return widened_op(c, "Max", {widened_op(c, "Min", {x, c.input(2)}), c.input(1)});
}

Outputs cast(Context& c) {
  Value* x = c.input(0);
  const DType to = c.dtype_attr("DstT");
  const bool truncates = c.flag("Truncate");
  if (x->dtype() == to) return x;
  if (is_complex(x->dtype()) || is_complex(to)) {
    require(!truncates, "a cast of complex numbers that truncates the mantissa is not supported");
    return complex_cast(c, x, to);
  }
  require(is_arithmetic(x->dtype()) && is_arithmetic(to), "a cast from {} to {} is not supported", x->dtype(), to);
  require(!truncates || !is_float(x->dtype()) || !is_float(to) || casts_losslessly(x->dtype(), to),
          "a cast that truncates the mantissa is not supported");
  return c.cast(x, to);
}

bool cannot_broadcast(const Value* x, const Value* y) {
  if (!x->has_rank() || !y->has_rank()) return false;
  for (int64_t axis = -1; axis >= -std::min(x->rank(), y->rank()); --axis) {
    const Dim left = x->dim(axis);
    const Dim right = y->dim(axis);
    if (left.differs_from(right) && left.differs_from(1) && right.differs_from(1)) return true;
  }
  return false;
}

Value* are_equal(Context& c) {
  // Python's == asks for a scalar in place of the error. A mismatch that shows only at run time stays an error.
  if (!c.flag("incompatible_shape_error", true) && cannot_broadcast(c.input(0), c.input(1))) {
    return c.scalar(DType::Bool, 0);
  }
  return c.op("Equal", {c.input(0), c.input(1)});
}

Outputs equal(Context& c) { return are_equal(c); }
Outputs not_equal(Context& c) { return c.op("Not", {are_equal(c)}); }

Outputs approximately_equal(Context& c) {
  return compare(c, "LessOrEqual", c.op("Abs", {c.sub(c.input(0), c.input(1))}), c.real_attr("tolerance", 1e-5F));
}

/// The first Select takes a vector of conditions to choose among rows.
Outputs select_rows(Context& c) { return select(c, align_leading(c, c.input(0), c.input(1)), c.input(1), c.input(2)); }
Outputs select_elements(Context& c) { return select(c, c.input(0), c.input(1), c.input(2)); }

/// Subtracting from all ones needs no BitwiseNot, which came with opset 18.
Value* invert(Builder& b, Value* x) {
  return widened_op(b, "Sub", {b.constant(Tensor::of_ints(x->dtype(), {}, Ints{-1})), x});
}

/// BitShift takes only unsigned operands, and leaves open what TensorFlow clamps.
Value* shift_bits(Builder& b, Value* x, Value* count, const char* direction) {
  Value* places = b.cast(count, widely_supported(count->dtype()));
  if (!is_unsigned(count->dtype())) places = widened_op(b, "Max", {places, b.scalar_like(places, 0)});
  places = widened_op(b, "Min", {places, b.scalar_like(places, bit_width(x->dtype()) - 1)});
  Value* shifted = b.op("BitShift", {b.cast(x, DType::UInt64), b.cast(places, DType::UInt64)},
                        {{"direction", std::string(direction)}});
  return b.cast(shifted, x->dtype());
}

Value* shift_left(Builder& b, Value* x, Value* count) { return shift_bits(b, x, count, "LEFT"); }

Value* shift_right(Builder& b, Value* x, Value* count) {
  if (is_unsigned(x->dtype())) return shift_bits(b, x, count, "RIGHT");
  // Ones come in from the left of a negative number, as zeros do in its inverse.
  Value* is_negative = compare(b, "Less", x, 0);
  Value* shifted = shift_bits(b, select(b, is_negative, invert(b, x), x), count, "RIGHT");
  return select(b, is_negative, invert(b, shifted), shifted);
}

}  // namespace

Family elementwise_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Abs", direct<"Abs">},
      {"AccumulateNV2", add_all},
      {"Acos", direct<"Acos">},
      {"Acosh", direct<"Acosh">},
      {"Add", add},
      {"AddN", add_all},
      {"AddV2", add},
      {"ApproximateEqual", approximately_equal},
      {"Asin", direct<"Asin">},
      {"Asinh", direct<"Asinh">},
      {"Atan", direct<"Atan">},
      {"Atan2", binary<arc_tangent>},
      {"Atanh", direct<"Atanh">},
      {"BitwiseAnd", direct<"BitwiseAnd">},
      {"BitwiseOr", direct<"BitwiseOr">},
      {"BitwiseXor", direct<"BitwiseXor">},
      {"Cast", cast},
      {"Ceil", direct<"Ceil">},
      {"CheckNumericsV2", unchecked},
      {"ClipByValue", clip},
      {"Cos", unary<cosine>},
      {"Cosh", direct<"Cosh">},
      {"Div", direct<"Div">},
      {"DivNoNan", binary<divide_no_nan>},
      {"Equal", equal},
      {"Erf", direct<"Erf">},
      {"Erfc", erf_complement},
      {"Exp", direct<"Exp">},
      {"Expm1", unary<exp_minus_one>},
      {"Floor", direct<"Floor">},
      {"FloorDiv", binary<floor_divide>},
      {"FloorMod", binary<floor_modulo>},
      {"Greater", direct<"Greater">},
      {"GreaterEqual", direct<"GreaterOrEqual">},
      {"Inv", unary<reciprocal>},
      {"Invert", unary<invert>},
      {"IsFinite", unary<is_finite>},
      {"IsInf", unary<is_infinite>},
      {"IsNan", direct<"IsNaN">},
      {"LeftShift", binary<shift_left>},
      {"Less", direct<"Less">},
      {"LessEqual", direct<"LessOrEqual">},
      {"Log", direct<"Log">},
      {"Log1p", unary<log_one_plus>},
      {"LogicalAnd", direct<"And">},
      {"LogicalNot", direct<"Not">},
      {"LogicalOr", direct<"Or">},
      {"Maximum", in_wide_type<"Max">},
      {"Minimum", in_wide_type<"Min">},
      {"Mod", binary<truncated_modulo>},
      {"Mul", direct<"Mul">},
      {"MulNoNan", binary<multiply_no_nan>},
      {"Neg", direct<"Neg">},
      {"NotEqual", not_equal},
      {"Pow", binary<power>},
      {"RealDiv", direct<"Div">},
      {"Reciprocal", unary<reciprocal>},
      {"RightShift", binary<shift_right>},
      {"Rint", unary<round>},
      {"Round", unary<round>},
      {"Rsqrt", reciprocal_root},
      {"Select", select_rows},
      {"SelectV2", select_elements},
      {"Sign", unary<sign>},
      {"Sin", direct<"Sin">},
      {"Sinh", direct<"Sinh">},
      {"Sqrt", direct<"Sqrt">},
      {"Square", unary<square>},
      {"SquaredDifference", squared_difference},
      {"Sub", direct<"Sub">},
      {"Tan", unary<tangent>},
      {"TruncateDiv", binary<truncated_divide>},
      {"TruncateMod", binary<truncated_modulo>},
      {"Xdivy", binary<x_divided_by_y>},
      {"Xlog1py", binary<x_log_one_plus_y>},
      {"Xlogy", binary<x_log_y>},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
