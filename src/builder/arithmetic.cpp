#include "builder/arithmetic.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "builder/tensors.hpp"

namespace netgraft {
namespace {

bool holds_only(const Value* x, bool (Dim::*property)() const) {
  const auto elements = elements_of(x);
  return elements && std::ranges::all_of(*elements, property);
}

bool roundings_agree(const Value* dividend, const Value* divisor) {
  return is_unsigned(dividend->dtype()) || (is_non_negative(dividend) && is_non_negative(divisor));
}

/// Whether a truncated division's remainder has the wrong sign for a floored one.
Value* rounded_up(Builder& b, Value* remainder, Value* divisor) {
  if (const auto number = constant_scalar(divisor)) return compare(b, *number < 0 ? "Greater" : "Less", remainder, 0);
  if (is_float(divisor->dtype())) return compare(b, "Less", b.mul(remainder, b.op("Sign", {divisor})), 0);
  // As floats, integers keep their sign and their product can't wrap.
  return compare(b, "Less", b.op("Mul", {b.cast(remainder, DType::Float32), b.cast(divisor, DType::Float32)}), 0);
}

/// ONNX Runtime's Max, Min and Sign misorder 64-bit integers from 2^31 on, where sizes never are.
bool may_be_misordered(const Value* x) {
  return is_integer(x->dtype()) && bit_width(x->dtype()) == 64 && !x->constant && !holds_only(x, &Dim::is_size);
}

}  // namespace

DType widely_supported(DType dtype) {
  if (dtype == DType::UInt32) return DType::Int64;
  return dtype == DType::Bool || (is_integer(dtype) && bit_width(dtype) < 32) ? DType::Int32 : dtype;
}

Value* widened_op(Builder& b, std::string_view op, Values inputs, Attributes attributes) {
  const DType dtype = inputs.at(0)->dtype();
  for (Value*& input : inputs) input = b.cast(input, widely_supported(dtype));
  if ((op == "Max" || op == "Min") && inputs.size() == 2 && std::ranges::any_of(inputs, may_be_misordered)) {
    return b.cast(select(b, b.op(op == "Max" ? "Greater" : "Less", inputs), inputs[0], inputs[1]), dtype);
  }
  if (op == "Sign" && inputs[0]->dtype() == DType::Int64 && !holds_only(inputs[0], &Dim::is_size))
    inputs[0] = b.cast(inputs[0], DType::Float32);
  return b.cast(b.op(op, std::move(inputs), std::move(attributes)), dtype);
}

Value* select(Builder& b, Value* condition, Value* if_true, Value* if_false) {
  const DType dtype = if_true->dtype();
  // Nothing is computed, so any type that keeps the bits will do.
  const DType carrier = dtype == DType::UInt64 ? DType::Int64 : dtype == DType::UInt8 ? dtype : widely_supported(dtype);
  return b.cast(b.op("Where", {condition, b.cast(if_true, carrier), b.cast(if_false, carrier)}), dtype);
}

Value* choose(Builder& b, Value* condition, Value* if_true, Value* if_false) {
  if (const auto known = constant_scalar(condition)) return *known != 0 ? if_true : if_false;
  return b.where(condition, if_true, if_false);
}

Value* compare(Builder& b, std::string_view op, Value* x, double number) {
  return b.op(op, {x, b.scalar_like(x, number)});
}

bool is_non_negative(const Value* x) { return holds_only(x, &Dim::is_non_negative); }

Value* floor_divide(Builder& b, Value* dividend, Value* divisor) {
  if (is_float(dividend->dtype())) return b.op("Floor", {b.div(dividend, divisor)});
  if (roundings_agree(dividend, divisor)) return b.div(dividend, divisor);
  // Shape inference can follow this form. It would overflow next to the lowest integer, where sizes never are.
  if (dividend->elements && holds_only(dividend, &Dim::is_size)) {
    return b.div(b.sub(dividend, floor_modulo(b, dividend, divisor)), divisor);
  }
  Value* quotient = b.div(dividend, divisor);
  Value* remainder = b.sub(dividend, b.mul(quotient, divisor));
  return b.sub(quotient, b.cast(rounded_up(b, remainder, divisor), quotient->dtype()));
}

Value* floored_quotient(Builder& b, Value* x, Value* y) {
  if (!is_float(x->dtype())) return floor_divide(b, x, y);
  Value* exact = b.op("Round", {b.div(b.sub(x, floor_modulo(b, x, y)), y)});
  return b.op("Where", {b.op("IsNaN", {exact}), b.div(x, y), exact});
}

Value* floor_modulo(Builder& b, Value* dividend, Value* divisor) {
  if (!is_float(dividend->dtype())) return b.op("Mod", {dividend, divisor});
  Value* remainder = truncated_modulo(b, dividend, divisor);
  return b.op("Where", {rounded_up(b, remainder, divisor), b.add(remainder, divisor), remainder});
}

Value* truncated_divide(Builder& b, Value* dividend, Value* divisor) {
  Value* quotient = b.div(dividend, divisor);
  if (!is_float(quotient->dtype())) return quotient;
  return b.op("Where", {compare(b, "Less", quotient, 0), b.op("Ceil", {quotient}), b.op("Floor", {quotient})});
}

Value* truncated_modulo(Builder& b, Value* dividend, Value* divisor) {
  if (is_float(dividend->dtype())) return b.op("Mod", {dividend, divisor}, {{"fmod", 1}});
  // ONNX Runtime takes integers through doubles for fmod, which loses the low bits of large ones.
  return b.sub(dividend, b.mul(b.div(dividend, divisor), divisor));
}

Value* raised(Builder& b, Value* x, Value* y) {
  if (is_float(x->dtype())) return b.op("Pow", {x, y});
  const auto exponent = y->has_rank() && y->rank() == 0 ? constant_scalar(y) : std::nullopt;
  constexpr int kLongestProduct = 4;
  if (exponent >= 1 && exponent <= kLongestProduct)
    return exponent == 1 ? x : b.mul(x, raised(b, x, b.scalar_like(x, *exponent - 1)));
  // Runtimes go through doubles, and lose the low bits of large results. By squaring, integers wrap as they should.
  Value* one = b.scalar_like(x, 1);
  Value* two = b.scalar_like(x, 2);
  Value* result =
      b.op("Where", {b.op("And", {compare(b, "Less", y, 0), b.op("Not", {b.op("Equal", {b.op("Abs", {x}), one})})}),
                     b.scalar_like(x, 0), one});
  y = b.op("Abs", {y});
  // Beyond 2^6, only the bases 0, 1 and -1 have a result that fits.
  for (int bit = 0; bit < 7; ++bit) {
    Value* is_set = b.cast(bit < 6 ? floor_modulo(b, y, two) : y, DType::Bool);
    result = b.mul(result, b.where(is_set, x, one));
    x = b.mul(x, x);
    y = b.div(y, two);
  }
  return result;
}

Value* rounded_to(Builder& b, Value* x, int64_t decimals) {
  if (decimals == 0) return b.op("Round", {x});
  Value* unit = b.scalar_like(x, std::pow(10, std::abs(static_cast<double>(decimals))));
  return decimals > 0 ? b.div(b.op("Round", {b.mul(x, unit)}), unit) : b.mul(b.op("Round", {b.div(x, unit)}), unit);
}

Value* logarithm(Builder& b, Value* x, int base) {
  const DType dtype = x->dtype();
  if (bit_width(dtype) < 32) x = b.cast(x, DType::Float32);
  const auto plain = [&](Value* y) { return b.div(b.op("Log", {y}), b.scalar_like(x, std::log(base))); };
  // The nearest power is taken out first, but none that float32 lacks.
  const double most = std::floor(std::log(1e37) / std::log(base));
  Value* nearest = b.op("Floor", {b.add(plain(x), b.scalar_like(x, 0.5))});
  Value* whole = b.op("Min", {b.op("Max", {nearest, b.scalar_like(x, -most)}), b.scalar_like(x, most)});
  Value* power = b.op("Pow", {b.scalar_like(x, base), whole});
  return b.cast(b.add(whole, plain(b.div(x, power))), dtype);
}

Value* log_one_plus(Builder& b, Value* x) {
  Value* one = b.scalar_like(x, 1);
  Value* sum = b.add(x, one);
  Value* logarithm = b.op("Log", {sum});
  // What rounding added to the sum, times the slope there. It is NaN where the sum is 0 or infinite.
  Value* excess = b.div(b.sub(b.sub(sum, one), x), sum);
  return b.op("Where", {b.op("IsNaN", {excess}), logarithm, b.sub(logarithm, excess)});
}

Value* exp_minus_one(Builder& b, Value* x) {
  // tanh(x / 2) is (e^x - 1) / (e^x + 1).
  Value* ratio = b.op("Tanh", {b.mul(x, b.scalar_like(x, 0.5))});
  return b.mul(ratio, b.add(b.op("Exp", {x}), b.scalar_like(x, 1)));
}

Value* has_minus_sign(Builder& b, Value* x) { return compare(b, "Less", b.add(x, b.op("Reciprocal", {x})), 0); }

Value* arc_tangent(Builder& b, Value* y, Value* x) {
  Value* height = b.op("Abs", {y});
  Value* width = b.op("Abs", {x});
  // Two zeros have a slope of 0, and two infinities a slope of 1.
  Value* slope = b.op("Where", {b.op("Equal", {height, width}), b.op("Sign", {height}), b.div(height, width)});
  Value* acute = b.op("Atan", {slope});
  Value* angle = b.op("Where", {has_minus_sign(b, x), b.sub(b.scalar_like(x, std::numbers::pi), acute), acute});
  return b.op("Where", {has_minus_sign(b, y), b.op("Neg", {angle}), angle});
}

Value* clipped(Builder& b, Value* x, double low, double high) {
  return b.clip(x, b.scalar_like(x, low), b.scalar_like(x, high));
}

Value* softplus_of(Builder& b, Value* x, double beta, double threshold) {
  Value* scaled = times(b, x, beta);
  Value* smooth = times(b, b.op("Softplus", {scaled}), 1 / beta);
  // From 20 on, the real function is the identity too, to within rounding.
  return threshold >= 20 ? smooth : b.where(b.op("Greater", {scaled, b.scalar_like(x, threshold)}), x, smooth);
}

Value* is_finite(Builder& b, Value* x) {
  return compare(b, "Less", b.op("Abs", {x}), std::numeric_limits<double>::infinity());
}

}  // namespace netgraft
