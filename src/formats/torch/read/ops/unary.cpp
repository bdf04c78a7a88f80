// Functions of one tensor, element by element.
#include <cmath>
#include <numbers>

#include "formats/torch/read/ops/families.hpp"
#include "formats/torch/read/storage.hpp"

namespace netgraft::torch {
namespace {

template <OpName op>
Result of_floats(Call& c) {
  return c.op(op.view(), {floating_self(c)});
}

template <Value* (*function)(Builder&, Value*)>
Result computed(Call& c) {
  return function(c, floating_self(c));
}

template <OpName op>
Result of_any(Call& c) {
  return widened_op(c, op.view(), {c.self()});
}

template <OpName op>
Result rounded(Call& c) {
  return is_float(c.self()->dtype()) ? c.op(op.view(), {c.self()}) : c.self();
}

Result round(Call& c) {
  if (!c.has("decimals") || c.int_arg("decimals") == 0) return rounded<"Round">(c);
  return rounded_to(c, c.self(), c.int_arg("decimals"));
}

Value* truncated(Builder& b, Value* x) {
  return is_float(x->dtype()) ? b.op("Where", {compare(b, "Less", x, 0), b.op("Ceil", {x}), b.op("Floor", {x})}) : x;
}

Result trunc(Call& c) { return truncated(c, c.self()); }
Result frac(Call& c) { return c.sub(c.self(), truncated(c, c.self())); }
Result square(Call& c) {
  return c.self()->dtype() == DType::Bool ? c.cast(c.self(), DType::Int64) : widened_op(c, "Mul", {c.self(), c.self()});
}
Result same(Call& c) { return c.self(); }

Value* inverse_root(Builder& b, Value* x) { return b.op("Reciprocal", {b.op("Sqrt", {x})}); }
Value* binary_logarithm(Builder& b, Value* x) { return logarithm(b, x, 2); }
Value* decimal_logarithm(Builder& b, Value* x) { return logarithm(b, x, 10); }
Value* power_of_two(Builder& b, Value* x) { return b.op("Pow", {b.scalar_like(x, 2), x}); }

Value* to_radians(Builder& b, Value* x) { return times(b, x, std::numbers::pi / 180); }
Value* to_degrees(Builder& b, Value* x) { return times(b, x, 180 / std::numbers::pi); }
/// From 2 on, 1 - erf(x) has few digits left, and Laplace's continued fraction converges.
Value* complementary_error(Builder& b, Value* x) {
  const int terms = x->dtype() == DType::Float64 ? 48 : 12;
  Value* fraction = x;
  for (int term = terms; term > 0; --term) fraction = b.add(x, b.div(b.scalar_like(x, term / 2.0), fraction));
  Value* density = times(b, b.op("Exp", {b.op("Neg", {b.mul(x, x)})}), std::numbers::inv_sqrtpi);
  Value* tail = b.div(density, fraction);
  return b.op("Where", {compare(b, "Greater", x, 2), tail, b.sub(b.scalar_like(x, 1), b.op("Erf", {x}))});
}

Value* normal_share(Builder& b, Value* x) {
  return times(b, complementary_error(b, times(b, x, -1 / std::numbers::sqrt2)), 0.5);
}

Value* cardinal_sine(Builder& b, Value* x) {
  Value* angle = times(b, x, std::numbers::pi);
  return b.op("Where", {compare(b, "Equal", x, 0), b.scalar_like(x, 1), b.div(b.op("Sin", {angle}), angle)});
}

Value* entropy(Builder& b, Value* x) {
  Value* elsewhere = b.op("Where", {compare(b, "Less", x, 0), b.scalar_like(x, -kInfinity), x});
  return b.op("Where", {compare(b, "Greater", x, 0), b.op("Neg", {b.mul(x, b.op("Log", {x}))}), elsewhere});
}

Result logit(Call& c) {
  Value* x = floating_self(c);
  if (c.has("eps") && c.real_arg("eps") >= 0) {
    Value* low = c.scalar_like(x, c.real_arg("eps"));
    x = c.op("Where", {c.op("Less", {x, low}), low, c.op("Min", {x, c.scalar_like(x, 1 - c.real_arg("eps"))})});
  }
  return c.op("Log", {c.div(x, c.sub(c.scalar_like(x, 1), x))});
}

Value* is_nan(Builder& b, Value* x) { return b.op("IsNaN", {x}); }

template <int sign>
Value* is_infinite(Builder& b, Value* x) {
  return compare(b, "Equal", sign == 0 ? b.op("Abs", {x}) : x, sign < 0 ? -kInfinity : kInfinity);
}

Result logical_not(Call& c) { return c.op("Not", {c.cast(c.self(), DType::Bool)}); }
Result bitwise_not(Call& c) { return c.op(c.self()->dtype() == DType::Bool ? "Not" : "BitwiseNot", {c.self()}); }

double largest_finite(DType dtype) {
  if (dtype == DType::Float16) return 0x1.ffcp15;
  if (dtype == DType::BFloat16) return 0x1.fep127;
  return dtype == DType::Float64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
}

Result nan_to_num(Call& c) {
  const DType dtype = c.self()->dtype();
  // Runtimes can't compare or choose in bfloat16.
  Value* x = c.cast(c.self(), dtype == DType::BFloat16 ? DType::Float32 : dtype);
  const double largest = largest_finite(dtype);
  const auto number = [&](std::string_view name, double fallback) { return c.has(name) ? c.real_arg(name) : fallback; };
  const Reals numbers{number("nan", 0), number("posinf", largest), number("neginf", -largest)};
  if (!is_float(x->dtype())) return x;
  Value* y = c.op("Where", {is_nan(c, x), c.scalar_like(x, numbers[0]), x});
  y = c.op("Where", {is_infinite<1>(c, x), c.scalar_like(x, numbers[1]), y});
  return c.cast(c.op("Where", {is_infinite<-1>(c, x), c.scalar_like(x, numbers[2]), y}), dtype);
}

/// Without a change, PyTorch returns the very tensor.
Datum in_type(Call& c, const Datum& datum, DType dtype, bool copies) {
  if (dtype == DType::Complex64 || dtype == DType::Complex128) {
    const DType part = dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
    const Data parts = datum.is(Kind::Complex)
                           ? datum.items()
                           : Data{c.machine.call("aten::clone", {datum}), c.machine.call("aten::zeros_like", {datum})};
    return c.heap().compound(Kind::Complex, {in_type(c, parts[0], part, copies), in_type(c, parts[1], part, copies)});
  }
  Value* x = c.tensor(datum);
  return x->dtype() == dtype && !copies
             ? datum
             : c.machine.tensor(c.cast(x, dtype),
                                datum.cell->layout == Layout::Contiguous ? Layout::Contiguous : Layout::Unknown);
}

Result to(Call& c) {
  const Datum code =
      c.has("dtype") ? c.arg("dtype") : c.machine.call("prim::dtype", {c.has("other") ? c.arg("other") : c.arg(0)});
  const DType dtype = dtype_from_code(code.known_integer());
  const bool copies = c.flag("copy") || c.name() == "_to_copy";
  // A Cast would be folded, and the file would hold the weight in floats.
  const bool widens_weight = c.machine.has_integer_weights && c.arg(0).is(Kind::Tensor) && c.self()->constant &&
                             c.self()->dtype() == DType::Int8 && is_float(dtype);
  if (widens_weight) return c.cast(c.op("DequantizeLinear", {c.self(), c.real(1)}), dtype);
  return in_type(c, c.arg(0), dtype, copies);
}

/// Lanczos's approximation in float64, and Euler's reflection below 1/2.
Result log_gamma(Call& c) {
  constexpr auto kTerms =
      std::to_array({676.5203681218851, -1259.1392167224028, 771.32342877765313, -176.61502916214059,
                     12.507343278686905, -0.13857109526572012, 9.9843695780195716e-6, 1.5056327351493116e-7});
  constexpr double kShift = 6.5;
  constexpr double kPi = std::numbers::pi;
  Value* narrow = floating_self(c);
  Value* x = c.cast(narrow, DType::Float64);
  const auto number = [&](double value) { return c.scalar_like(x, value); };
  Value* is_reflected = compare(c, "Less", x, 0.5);
  Value* z = c.where(is_reflected, c.sub(number(1), x), x);
  Value* series = number(0.99999999999980993);
  for (size_t i = 0; i < kTerms.size(); ++i)
    series = c.add(series, c.div(number(kTerms[i]), c.add(z, number(static_cast<double>(i)))));
  Value* t = c.add(z, number(kShift));
  Value* power = c.sub(c.mul(c.sub(z, number(0.5)), c.op("Log", {t})), t);
  Value* y = c.add(power, c.op("Log", {times(c, series, std::sqrt(2 * kPi))}));
  Value* sine = c.op("Abs", {c.op("Sin", {times(c, c.sub(x, c.op("Round", {x})), kPi)})});
  y = c.where(is_reflected, c.sub(c.op("Log", {c.div(number(kPi), sine)}), y), y);
  return c.cast(c.where(compare(c, "Equal", c.op("Abs", {x}), kInfinity), number(kInfinity), y), narrow->dtype());
}

}  // namespace

Family unary_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"abs absolute prim::abs", "self", of_any<"Abs">},
      {"neg negative", "self", of_any<"Neg">, Role::Moves},
      {"sign sgn", "self", of_any<"Sign">},
      {"positive", "self", same, Role::Reshapes},
      {"acos arccos", "self", of_floats<"Acos">},
      {"acosh arccosh", "self", of_floats<"Acosh">},
      {"asin arcsin", "self", of_floats<"Asin">},
      {"asinh arcsinh", "self", of_floats<"Asinh">},
      {"atan arctan", "self", of_floats<"Atan">},
      {"atanh arctanh", "self", of_floats<"Atanh">},
      {"cos", "self", of_floats<"Cos">},
      {"cosh", "self", of_floats<"Cosh">},
      {"erf special_erf", "self", of_floats<"Erf">},
      {"exp", "self", of_floats<"Exp">},
      {"log", "self", of_floats<"Log">},
      {"reciprocal", "self", of_floats<"Reciprocal">},
      {"sigmoid special_expit", "self", of_floats<"Sigmoid">},
      {"sin", "self", of_floats<"Sin">},
      {"sinh", "self", of_floats<"Sinh">},
      {"sqrt", "self", of_floats<"Sqrt">},
      {"tan", "self", of_floats<"Tan">},
      {"tanh", "self", of_floats<"Tanh">},
      {"deg2rad", "self", computed<to_radians>},
      {"erfc special_erfc", "self", computed<complementary_error>},
      {"exp2 special_exp2", "self", computed<power_of_two>},
      {"expm1 special_expm1", "self", computed<exp_minus_one>},
      {"log10", "self", computed<decimal_logarithm>},
      {"log1p special_log1p", "self", computed<log_one_plus>},
      {"log2", "self", computed<binary_logarithm>},
      {"rad2deg", "self", computed<to_degrees>},
      {"rsqrt", "self", computed<inverse_root>},
      {"sinc special_sinc", "self", computed<cardinal_sine>},
      {"special_entr", "self", computed<entropy>},
      {"special_ndtr", "self", computed<normal_share>},
      {"logit special_logit", "self, eps=None", logit},
      {"square", "self", square},
      {"ceil", "self", rounded<"Ceil">},
      {"floor", "self", rounded<"Floor">},
      {"round special_round", "self, decimals=0", round},
      {"trunc fix", "self", trunc},
      {"frac", "self", frac},
      {"isfinite", "self", computed<is_finite>},
      {"isinf", "self", computed<is_infinite<0>>},
      {"isposinf", "self", computed<is_infinite<1>>},
      {"isneginf", "self", computed<is_infinite<-1>>},
      {"isnan", "self", computed<is_nan>},
      {"nan_to_num", "self, nan=None, posinf=None, neginf=None", nan_to_num},
      {"logical_not", "self", logical_not},
      {"bitwise_not", "self", bitwise_not},
      {"to _to_copy", "self:Z, dtype:i=None, ~non_blocking=False, copy=False, ~memory_format=None", to},
      {"to", "self:Z, ~device:s?, dtype:i=None, ~non_blocking=False, copy=False, ~memory_format=None", to},
      {"to type_as", "self:Z, other:Z, ~non_blocking=False, copy=False, ~memory_format=None", to},
      {"cpu", "self:Z", to},
      {"lgamma special_gammaln", "self", log_gamma},
  });
  return kOperators;
}

}  // namespace netgraft::torch
