#include <cmath>

#include "analysis/traits.hpp"
#include "builder/formulas.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "support/text.hpp"

namespace netgraft::tflite {
namespace {

bool has_floats(const Mapping& c) { return is_float(c.input()->dtype()); }

bool is_dequantized(const Value* x) { return x->produced_by("DequantizeLinear") != nullptr; }

/// Readers are mapped first.
bool is_quantized_next(const Value* y) { return y->has_one_use() && y->uses()[0].user->op == "QUANTIZE"; }

/// The GPU broadcasts scalars, vectors along the last axis, and constants of the full rank.
Values aligned_operands(Mapping& c) {
  Values operands = c.node.inputs();
  const int64_t rank = c.output()->rank();
  const bool has_full_rank =
      std::ranges::any_of(operands, [&](const Value* x) { return !x->constant && x->rank() == rank; });
  for (Value*& x : operands) {
    if (!x->constant || !has_full_rank || x->rank() < 2) continue;
    Ints shape = x->constant->shape();
    shape.insert(shape.begin(), rank - x->rank(), 1);
    if (x->constant->count() == shape.back()) shape = {shape.back()};
    const std::string name = x->name;
    x = c.constant(x->constant->reshaped(shape));
    x->name = name;
  }
  return operands;
}

template <OpName op>
Outputs broadcasting(Mapping& c) {
  return c.node.inputs().size() == 2 || op.view() == "SELECT_V2" ? c.emit(op.view(), aligned_operands(c)) : spelled(c);
}

Outputs unary(Mapping& c) { return c.emit(uppercase(c.node.op), {c.input()}); }

/// For an operator that TFLite lacks for int64. A larger operand stops the run, with an index that is out of bounds.
Value* in_32_bits(Mapping& c, std::string_view op) {
  Values operands;
  for (Value* x : c.node.inputs()) {
    Value* narrow = c.cast(x, DType::Int32);
    if (!fits_32_bits(x)) {
      require(!x->constant, "TFLite has it only for integers of 32 bits");
      Value* is_lost = c.cast(c.op("Not", {c.op("Equal", {c.cast(narrow, x->dtype()), x})}), DType::Int32);
      narrow = c.add(narrow, c.emit_as(narrow->type, "GATHER", {int32s(c, {0}), is_lost}, {{"axis", 0}}));
    }
    operands.push_back(narrow);
  }
  return c.cast(c.emit_as({DType::Int32, c.output()->type.shape}, op, operands), c.output()->dtype());
}

/// What `x` is the square root of, if a positive constant keeps that from 0, where XNNPACK's RSQRT gives NaN.
Value* under_safe_root(const Value* x) {
  const Node* root = x->produced_by("Sqrt");
  const Node* guard = root != nullptr ? root->input(0)->producer() : nullptr;
  if (guard == nullptr || !(guard->is("Add") || guard->is("Max"))) return nullptr;
  const bool has_epsilon = std::ranges::any_of(guard->inputs(), [](const Value* y) { return constant_scalar(y) > 0; });
  return has_epsilon ? root->input(0) : nullptr;
}

/// A difference of integers has no scale, so only the two steps together have an integer kernel.
Outputs multiply(Mapping& c) {
  const Node* difference = c.input(0) == c.input(1) ? c.input()->produced_by("Sub") : nullptr;
  if (difference != nullptr && std::ranges::all_of(difference->inputs(), is_dequantized) &&
      is_quantized_next(c.output()))
    return c.emit("SQUARED_DIFFERENCE", difference->inputs());
  return broadcasting<"MUL">(c);
}

Outputs divide(Mapping& c) {
  if (!has_floats(c)) return in_32_bits(c, "DIV");
  if (under_safe_root(c.input(1)) == nullptr || !c.input(1)->has_one_use()) return broadcasting<"DIV">(c);
  return c.mul(c.input(), c.op("Reciprocal", {c.input(1)}));
}

Outputs modulo(Mapping& c) {
  if (!c.attributes.flag("fmod")) return broadcasting<"FLOOR_MOD">(c);
  Value* size = c.emit("FLOOR_MOD", {c.op("Abs", {c.input(0)}), c.op("Abs", {c.input(1)})});
  return c.op("Where", {compare(c, "Less", c.input(0), 0), c.op("Neg", {size}), size});
}

Outputs power(Mapping& c) {
  Value* x = c.input();
  const auto exponent = c.input(1)->rank() <= x->rank() ? constant_scalar(c.input(1)) : std::nullopt;
  if (exponent == 2) return c.mul(x, x);
  if (exponent == 3) return c.mul(c.mul(x, x), x);
  if (!has_floats(c)) {
    require(x->dtype() == DType::Int32 && !is_float(c.input(1)->dtype()), "TFLite has no such power of integers");
    return in_32_bits(c, "POW");
  }
  return c.emit("POW", {x, c.cast(c.input(1), x->dtype())});
}

Outputs absolute(Mapping& c) { return has_floats(c) ? unary(c) : c.op("Max", {c.input(), c.op("Neg", {c.input()})}); }
Outputs sign(Mapping& c) { return has_floats(c) ? unary(c) : spelled(c); }
Outputs relu(Mapping& c) { return has_floats(c) ? unary(c) : spelled(c); }

Outputs reciprocal(Mapping& c) {
  const Node* root = c.input()->produced_by("Sqrt");
  const bool is_in_integers = root != nullptr && is_dequantized(root->input(0)) && is_quantized_next(c.output());
  Value* square = is_in_integers ? root->input(0) : under_safe_root(c.input());
  return square != nullptr ? c.emit("RSQRT", {square}) : c.div(c.real(1), c.input());
}

Outputs is_nan(Mapping& c) { return c.emit("NOT_EQUAL", {c.input(), c.input()}); }

Outputs negate_bool(Mapping& c) {
  const Node* equal = c.input()->produced_by("Equal");
  const DType dtype = equal != nullptr ? equal->input(0)->dtype() : DType::Undefined;
  const bool is_plain = dtype == DType::Float32 || dtype == DType::Int32 || dtype == DType::Int64;
  return is_plain && c.output()->rank() <= kGpuRank ? c.emit("NOT_EQUAL", equal->inputs()) : as<"LOGICAL_NOT">(c);
}

Outputs exclusive_or(Mapping& c) {
  return c.input()->dtype() == DType::Bool ? as<"NOT_EQUAL">(c) : in_32_bits(c, "BITWISE_XOR");
}

Outputs cast(Mapping& c) {
  const DType dtype = c.output()->dtype();
  if (c.input()->dtype() == dtype) return c.input();
  require(dtype != DType::BFloat16 && c.input()->dtype() != DType::BFloat16,
          "TFLite rounds to bfloat16 in another way; add --fp32");
  return c.emit("CAST", {c.input()});
}

Outputs clip(Mapping& c) {
  const auto bounds = has_floats(c) ? clip_bounds(c.node) : std::nullopt;
  if (bounds == std::pair(0.0, 6.0)) return c.emit("RELU6", {c.input()});
  return bounds == std::pair(-1.0, 1.0) ? c.emit("RELU_N1_TO_1", {c.input()}) : spelled(c);
}

Outputs elu(Mapping& c) {
  const double alpha = c.attributes.real("alpha", 1);
  if (alpha == 1) return unary(c);
  return c.op("Add", {c.op("Relu", {c.input()}), times(c, c.op("Elu", {c.op("Min", {c.input(), c.real(0)})}), alpha)});
}

Outputs gelu(Mapping& c) {
  return c.emit("GELU", {c.input()}, {{"approximate", c.attributes.text("approximate", "none") == "tanh"}});
}

Outputs leaky_relu(Mapping& c) {
  return c.emit("LEAKY_RELU", {c.input()}, {{"alpha", c.attributes.real("alpha", 0.01F)}});
}

/// RELU6 fuses with the sum, and the GPU lacks RELU_0_TO_1.
Outputs hard_sigmoid(Mapping& c) {
  const double slope = 6 * c.attributes.real("alpha", 0.2F);
  Value* line = c.add(std::abs(slope - 1) < 1e-7 ? c.input() : times(c, c.input(), slope),
                      c.real(6 * c.attributes.real("beta", 0.5)));
  return times(c, clipped(c, line, 0, 6), 1.0 / 6);
}

Outputs prelu(Mapping& c) {
  const Value* slopes = c.input(1);
  if (is_dequantized(slopes) && is_quantized_next(c.output()) && c.input()->rank() <= kGpuRank) return as<"PRELU">(c);
  if (!has_floats(c) || !slopes->constant || c.input()->rank() == 0) return spelled(c);
  if (const auto slope = constant_scalar(slopes)) return c.op("LeakyRelu", {c.input()}, {{"alpha", *slope}});
  const int64_t count = slopes->constant->count();
  if (slopes->dim(-1) != count || c.input()->rank() != kGpuRank)
    return c.op("Add", {c.op("Relu", {c.input()}), c.mul(c.op("Min", {c.input(), c.real(0)}), c.input(1))});
  return c.emit("PRELU", {c.input(), c.constant(slopes->constant->reshaped({1, 1, count}))});
}

/// tanh(log(1 + e)) is n / (n + 2), where n is e * (e + 2). From 20 on that is 1.
Outputs mish(Mapping& c) {
  Value* power = c.op("Exp", {c.op("Min", {c.input(), c.real(20)})});
  Value* above = c.mul(power, c.add(power, c.real(2)));
  return c.mul(c.input(), c.div(above, c.add(above, c.real(2))));
}

/// A quotient of polynomials, which is right to a few roundings. Beyond 4 the function is 1 in float32.
Outputs error_function(Mapping& c) {
  constexpr std::array kAbove{-2.72614225801306e-10, 2.77068142495902e-08,  -2.10102402082508e-06,
                              -5.69250639462346e-05, -7.34990630326855e-04, -2.95459980854025e-03,
                              -1.60960333262415e-02};
  constexpr std::array kBelow{-1.45660718464996e-05, -2.13374055278905e-04, -1.68282697438203e-03,
                              -7.37332916720468e-03, -1.42647390514189e-02};
  Value* x = clipped(c, c.input(), -4, 4);
  Value* square = c.mul(x, x);
  const auto polynomial = [&](std::span<const double> terms) {
    Value* sum = c.real(terms[0]);
    for (const double term : terms.subspan(1)) sum = c.op("Add", {c.mul(square, sum), c.real(term)});
    return sum;
  };
  return c.op("Div", {c.mul(x, polynomial(kAbove)), polynomial(kBelow)});
}

Outputs arc_tangent_of(Mapping& c) { return c.emit("ATAN2", {c.input(), c.fill(c.shape_of(c.input()), c.real(1))}); }
Outputs tangent(Mapping& c) { return c.op("Div", {c.op("Sin", {c.input()}), c.op("Cos", {c.input()})}); }
Outputs formula(Mapping& c) { return by_formula(c, c.node); }

Outputs random(Mapping& c) {
  Value* shape = c.sizes(
      c.cast(c.node.inputs().empty() ? c.ints(c.attributes.ints("shape")) : c.shape_of(c.input()), DType::Int32));
  const bool is_normal = c.node.op.starts_with("RandomNormal");
  const double start = c.attributes.real(is_normal ? "mean" : "low", 0);
  const double width = is_normal ? c.attributes.real("scale", 1) : c.attributes.real("high", 1) - start;
  Value* y = c.emit_as({DType::Float32, c.output()->type.shape},
                       is_normal ? "RANDOM_STANDARD_NORMAL" : "RANDOM_UNIFORM", {shape});
  y = c.node.op == "Bernoulli" ? c.op("Less", {y, c.cast(c.input(), DType::Float32)})
                               : c.add(times(c, y, width), c.real(start));
  return c.cast(y, c.output()->dtype());
}

}  // namespace

bool fits_32_bits(const Value* x) {
  constexpr int kMostVisits = 256;
  std::vector<const Value*> waiting{x};
  for (int visits = 0; !waiting.empty(); ++visits) {
    x = waiting.back();
    waiting.pop_back();
    if (is_float(x->dtype()) || visits == kMostVisits) return false;
    if (bit_width(x->dtype()) < 32 || x->dtype() == DType::Int32) continue;
    if (x->constant && std::ranges::all_of(x->constant->ints(), is_modest_amount)) continue;
    const Node* node = x->producer();
    if (node == nullptr || !node->regions().empty()) return false;
    const bool counts =
        has_trait(*node, Trait::Counts) || node->is("NonMaxSuppression") || (node->is("TopK") && x->index() == 1);
    if (counts) continue;
    const bool copies = has_any_trait(*node, {Trait::Copies, Trait::Reshapes});
    for (const Value* operand : std::span(node->inputs()).first(copies ? 1 : node->inputs().size())) {
      if (operand != nullptr) waiting.push_back(operand);
    }
  }
  return true;
}

Mappers elementwise_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Ceil Cos Exp Floor Log Neg Round Sin Sqrt Tanh", unary},
      {"Acos Acosh Asin Asinh Atanh Cosh Sinh Softplus Softsign", formula},
      {"Atan", arc_tangent_of},
      {"Tan", tangent},
      {"Erf", error_function},
      {"Abs", absolute},
      {"Sign", sign},
      {"Reciprocal", reciprocal},
      {"Add", broadcasting<"ADD">},
      {"Sub", broadcasting<"SUB">},
      {"Mul", multiply},
      {"Div", divide},
      {"Mod", modulo},
      {"Pow", power},
      {"Max", broadcasting<"MAXIMUM">},
      {"Min", broadcasting<"MINIMUM">},
      {"Equal", broadcasting<"EQUAL">, Takes::Bools},
      {"Greater", broadcasting<"GREATER">},
      {"GreaterOrEqual", broadcasting<"GREATER_EQUAL">},
      {"Less", broadcasting<"LESS">},
      {"LessOrEqual", broadcasting<"LESS_EQUAL">},
      {"IsNaN", is_nan},
      {"And", broadcasting<"LOGICAL_AND">, Takes::Bools},
      {"Or", broadcasting<"LOGICAL_OR">, Takes::Bools},
      {"Xor BitwiseXor", exclusive_or, Takes::Bools},
      {"Not", negate_bool, Takes::Bools},
      {"Cast CastLike", cast, Takes::Anything},
      {"Where", broadcasting<"SELECT_V2">, Takes::Bools},
      {"Clip", clip},
      {"Relu", relu},
      {"Sigmoid", as<"LOGISTIC">},
      {"HardSwish", as<"HARD_SWISH">},
      {"Elu", elu},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"LeakyRelu", leaky_relu},
      {"PRelu", prelu},
      {"Mish", mish},
      {"Bernoulli RandomNormal RandomNormalLike RandomUniform RandomUniformLike", random, Takes::Anything},
      {"BitwiseNot", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::tflite
