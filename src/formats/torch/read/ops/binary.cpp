// Functions of several tensors or numbers, element by element, in the type that PyTorch promotes them to.
#include <cmath>
#include <numbers>

#include "builder/statistics.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

using Function = Value* (*)(Builder&, Value*, Value*);

DType common_type(Call& c) { return c.promoted({c.arg(0), c.arg(1)}); }
Values operands(Call& c, DType dtype) { return {c.operand(c.arg(0), dtype), c.operand(c.arg(1), dtype)}; }

/// Computes in a type that runtimes have kernels for.
template <Function function>
Result promoted(Call& c) {
  const DType dtype = common_type(c);
  const Values pair = operands(c, dtype);
  Value* left = widened(c, pair[0]);
  return c.cast(function(c, left, widened(c, pair[1])), dtype);
}

template <Function function>
Result binary_of_floats(Call& c) {
  const Values pair = operands(c, floating(common_type(c)));
  return function(c, pair[0], pair[1]);
}

template <OpName op>
Value* plain(Builder& b, Value* x, Value* y) {
  return widened_op(b, op.view(), {x, y});
}

template <OpName op>
Value* ignoring_nan(Builder& b, Value* x, Value* y) {
  return extreme_ignoring_nan(b, op.view(), x, y);
}

Value* scaled(Call& c, Value* x, std::string_view factor) {
  const bool is_one = c.arg(factor).is_known_number() && c.real_arg(factor) == 1;
  return is_one ? x : plain<"Mul">(c, x, c.operand(factor, x->dtype()));
}

template <OpName op, size_t first = 0>
Result scaled_sum(Call& c) {
  const Values pair = operands(c, common_type(c));
  return plain<op>(c, pair[first], scaled(c, pair[1 - first], "alpha"));
}

/// PyTorch scales float16 by a number in float32, which matters if float16 can't hold the number.
bool scales_in_float32(Call& c) {
  const Datum& factor = c.arg(1);
  if (common_type(c) != DType::Float16) return false;
  if (factor.is(Kind::Tensor)) {
    const Value* tensor = c.tensor(factor);
    if (tensor->dtype() == DType::Float16 || tensor->type.shape != Shape()) return false;
  }
  const auto number = constant_scalar(c.operand(factor, DType::Float64));
  return !number || (*number != 0 && (std::abs(*number) < 0x1p-14 || std::abs(*number) > 0x1.ffcp15));
}

template <OpName op>
Result in_float32(Call& c) {
  const Values pair{c.cast(c.operand(c.arg(0), DType::Float16), DType::Float32), c.operand(c.arg(1), DType::Float32)};
  return c.cast(c.op(op.view(), pair), DType::Float16);
}

Result multiply(Call& c) { return scales_in_float32(c) ? in_float32<"Mul">(c) : promoted<plain<"Mul">>(c); }

Result divide(Call& c) {
  const bool is_old = c.machine.operator_version < 4 && c.name() == "div" && !is_float(common_type(c));
  const std::string mode = c.has("rounding_mode") ? c.text_arg("rounding_mode") : is_old ? "trunc" : "";
  require(mode.empty() || mode == "trunc" || mode == "floor", "the rounding mode '{}' is not supported", mode);
  if (mode.empty() && scales_in_float32(c)) return in_float32<"Div">(c);
  return mode.empty()      ? binary_of_floats<plain<"Div">>(c)
         : mode == "trunc" ? promoted<truncated_divide>(c)
                           : promoted<floored_quotient>(c);
}

Result float_power(Call& c) { return c.op("Pow", operands(c, DType::Float64)); }

template <OpName op, bool negated = false>
Result comparison(Call& c) {
  // As in PyTorch, a number beyond the range of a narrow type wraps.
  const DType common = common_type(c);
  Values pair = operands(c, common);
  if (op.view() != "Equal" || common != DType::Bool) {
    for (Value*& operand : pair) operand = c.cast(operand, widely_supported(common));
  }
  Value* result = c.op(op.view(), pair);
  return negated ? c.op("Not", {result}) : result;
}

template <OpName op>
Result logical(Call& c) {
  return c.op(op.view(), operands(c, DType::Bool));
}

template <OpName op>
Result bitwise(Call& c) {
  const DType dtype = common_type(c);
  return c.op(fmt::format("{}{}", dtype == DType::Bool ? "" : "Bitwise", op.view()), operands(c, dtype));
}

/// ONNX shifts only unsigned integers.
template <bool left>
Value* shifted(Builder& b, Value* x, Value* places) {
  const int64_t bits = bit_width(x->dtype());
  Ints powers;
  for (int64_t i = 0; i < bits; ++i)
    powers.push_back(static_cast<int64_t>(uint64_t{1} << (left ? i : std::min(i, bits - 2))));
  powers.push_back(left ? 0 : powers.back());
  places = b.cast(places, DType::Int64);
  Value* is_outside =
      b.op("Or", {compare(b, "Less", places, 0), compare(b, "GreaterOrEqual", places, static_cast<double>(bits))});
  places = b.op("Where", {is_outside, b.integer(bits), places});
  Value* factor = b.gather(b.constant(Tensor::of_ints(x->dtype(), {bits + 1}, powers)), places);
  if (left) return b.mul(x, factor);
  Value* last_step = b.op("Where", {compare(b, "Greater", places, static_cast<double>(bits - 2)), b.scalar_like(x, 2),
                                    b.scalar_like(x, 1)});
  return floor_divide(b, floor_divide(b, x, factor), last_step);
}

/// The squares themselves could overflow or vanish.
Value* hypotenuse(Builder& b, Value* x, Value* y) {
  const Values sides{b.op("Abs", {x}), b.op("Abs", {y})};
  Value* longer = b.op("Max", sides);
  Value* one = b.scalar_like(x, 1);
  Value* ratio = b.op("Where", {b.op("Equal", sides), one, b.div(b.op("Min", sides), longer)});
  return b.mul(longer, b.op("Sqrt", {b.add(b.mul(ratio, ratio), one)}));
}
Value* times_power_of_two(Builder& b, Value* x, Value* y) { return b.mul(x, b.op("Pow", {b.scalar_like(x, 2), y})); }

Value* with_sign_of(Builder& b, Value* x, Value* y) {
  Value* size = b.op("Abs", {x});
  return b.op("Where", {has_minus_sign(b, y), b.op("Neg", {size}), size});
}

Value* log_add_exp(Builder& b, Value* x, Value* y) {
  Value* gap = b.op("Where", {b.op("Equal", {x, y}), b.scalar_like(x, 0), b.op("Abs", {b.sub(x, y)})});
  return sum_of(b, {b.op("Max", {x, y}), b.op("Softplus", {b.op("Neg", {gap})})});
}

Value* log_add_exp2(Builder& b, Value* x, Value* y) {
  x = times(b, x, std::numbers::ln2);
  return times(b, log_add_exp(b, x, times(b, y, std::numbers::ln2)), std::numbers::log2e);
}

template <bool plus_one>
Value* times_logarithm(Builder& b, Value* x, Value* y) {
  Value* is_zero = b.op("And", {compare(b, "Equal", x, 0), b.op("Not", {b.op("IsNaN", {y})})});
  return b.op("Where", {is_zero, b.scalar_like(x, 0), b.mul(x, plus_one ? log_one_plus(b, y) : b.op("Log", {y}))});
}

Value* step(Builder& b, Value* x, Value* at_zero) {
  return b.op("Where", {compare(b, "Equal", x, 0), at_zero, b.cast(compare(b, "Greater", x, 0), x->dtype())});
}

Result is_close(Call& c) {
  const Values pair = operands(c, common_type(c));
  Value* close = netgraft::is_close(c, pair[0], pair[1], c.real_arg("rtol"), c.real_arg("atol"), c.flag("equal_nan"));
  // Next to an infinity, the tolerance is infinite too.
  if (is_float(pair[0]->dtype()))
    close = c.op("And", {close, c.op("Or", {c.op("Not", {compare(c, "Equal", c.op("Abs", {pair[1]}), kInfinity)}),
                                            c.op("Equal", pair)})});
  return c.name() == "allclose" ? Result(Datum::of(all_true(c, close, all_axes(close), false))) : close;
}

Result equal(Call& c) {
  const Values pair = operands(c, common_type(c));
  return Datum::of(are_equal(c, pair[0], pair[1]));
}

Result clamp(Call& c) {
  const DType dtype = c.promoted({c.arg(0), c.arg("min"), c.arg("max")});
  const auto bound = [&](std::string_view name) {
    return c.has(name) ? c.operand(name, widely_supported(dtype)) : nullptr;
  };
  Value* x = c.operand(c.arg(0), widely_supported(dtype));
  Value* low = bound("min");
  Value* high = bound("max");
  const auto is_plain = [](const Value* limit) { return limit == nullptr || (limit->rank() == 0 && limit->constant); };
  const bool are_crossed = low != nullptr && high != nullptr && !(constant_scalar(low) <= constant_scalar(high));
  if (is_float(dtype) && is_plain(low) && is_plain(high) && !are_crossed) {
    // A missing bound would be the largest finite number.
    return c.clip(x, low != nullptr ? low : c.scalar(dtype, -kInfinity),
                  high != nullptr ? high : c.scalar(dtype, kInfinity));
  }
  if (low != nullptr) x = plain<"Max">(c, x, low);
  return c.cast(high != nullptr ? plain<"Min">(c, x, high) : x, dtype);
}

Result where(Call& c) {
  const DType dtype = c.promoted({c.arg("self"), c.arg("other")});
  const Values all{c.operand("condition", DType::Bool), c.operand("self", dtype), c.operand("other", dtype)};
  return select(c, all[0], all[1], all[2]);
}

Result masked_fill(Call& c) {
  const Values all{c.operand("mask", DType::Bool), c.operand("value", c.self()->dtype())};
  return select(c, all[0], all[1], c.self());
}

/// It measures from the nearer end, so that a large start doesn't swamp a small end.
Result lerp(Call& c) {
  Value* start = c.self();
  Value* end = c.operand("end", start->dtype());
  Value* weight = c.operand("weight", start->dtype());
  Value* distance = c.sub(end, start);
  Value* is_early = compare(c, "Less", c.op("Abs", {weight}), 0.5);
  Value* share = choose(c, is_early, weight, c.sub(weight, c.scalar_like(start, 1)));
  return c.add(choose(c, is_early, start, end), c.mul(distance, share));
}

template <OpName op>
Result add_combined(Call& c) {
  const DType dtype = c.promoted({c.arg(0), c.arg(1), c.arg(2)});
  const Values all{c.operand(c.arg(0), dtype), scaled(c, c.operand(c.arg(1), dtype), "value"),
                   c.operand(c.arg(2), dtype)};
  return plain<"Add">(c, all[0], plain<op>(c, all[1], all[2]));
}

}  // namespace

Family binary_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"add", "self:X, other:X, alpha=1", scaled_sum<"Add">},
      {"sub subtract", "self:X, other:X, alpha=1", scaled_sum<"Sub">},
      {"rsub", "self, other:X, alpha=1", scaled_sum<"Sub", 1>},
      {"mul multiply", "self:X, other:X", multiply},
      {"div divide true_divide", "self:X, other:X, rounding_mode=None", divide},
      {"floor_divide floordiv", "self:X, other:X", promoted<floored_quotient>},
      {"remainder", "self:X, other:X", promoted<floor_modulo>},
      {"fmod", "self, other:X", promoted<truncated_modulo>},
      {"pow", "self:X, exponent:X", promoted<raised>},
      {"float_power", "self:X, exponent:X", float_power},
      {"maximum max", "self, other:T", promoted<plain<"Max">>},
      {"minimum min", "self, other:T", promoted<plain<"Min">>},
      {"fmax", "self, other", promoted<ignoring_nan<"Max">>},
      {"fmin", "self, other", promoted<ignoring_nan<"Min">>},
      {"atan2 arctan2", "self, other", binary_of_floats<arc_tangent>},
      {"copysign", "self, other", binary_of_floats<with_sign_of>},
      {"heaviside", "self, values", promoted<step>},
      {"hypot", "self, other", binary_of_floats<hypotenuse>},
      {"ldexp", "self, other", binary_of_floats<times_power_of_two>},
      {"logaddexp", "self, other", binary_of_floats<log_add_exp>},
      {"logaddexp2", "self, other", binary_of_floats<log_add_exp2>},
      {"xlogy special_xlogy", "self:X, other", binary_of_floats<times_logarithm<false>>},
      {"special_xlog1py", "self:X, other", binary_of_floats<times_logarithm<true>>},
      {"eq", "self:X, other:X", comparison<"Equal">},
      {"ne not_equal", "self:X, other:X", comparison<"Equal", true>},
      {"lt less", "self:X, other:X", comparison<"Less">},
      {"le less_equal", "self:X, other:X", comparison<"LessOrEqual">},
      {"gt greater", "self:X, other:X", comparison<"Greater">},
      {"ge greater_equal", "self:X, other:X", comparison<"GreaterOrEqual">},
      {"isclose allclose", "self, other, rtol=1e-05, atol=1e-08, equal_nan=False", is_close},
      {"equal", "self, other", equal},
      {"logical_and", "self, other", logical<"And">},
      {"logical_or", "self, other", logical<"Or">},
      {"logical_xor", "self, other", logical<"Xor">},
      {"bitwise_and __and__", "self:X, other", bitwise<"And">},
      {"bitwise_or __or__", "self:X, other", bitwise<"Or">},
      {"bitwise_xor __xor__", "self:X, other", bitwise<"Xor">},
      {"bitwise_left_shift __lshift__", "self:X, other", promoted<shifted<true>>},
      {"bitwise_right_shift __rshift__", "self:X, other", promoted<shifted<false>>},
      {"clamp clip", "self, min=None, max=None", clamp},
      {"clamp_min", "self, min", clamp},
      {"clamp_max", "self, max", clamp},
      {"where", "condition, self:X, other", where},
      {"masked_fill", "self, mask, value", masked_fill},
      {"lerp", "self, end, weight", lerp},
      {"addcmul", "self, tensor1, tensor2, value=1", add_combined<"Mul">},
      {"addcdiv", "self, tensor1, tensor2, value=1", add_combined<"Div">},
  });
  return kOperators;
}

}  // namespace netgraft::torch
