#include <cmath>

#include "formats/paddle/write/mapping.hpp"
#include "passes/opset/tools.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

template <OpName op>
Outputs as(Mapping& c) {
  return c.emit(op.view().empty() ? lowercase(c.node.op) : op.view(), c.node.inputs());
}

Outputs multiply(Mapping& c) {
  for (const size_t side : {1, 0}) {
    Value* x = c.input(1 - side);
    if (const Node* gate = c.input(side)->produced_by("Sigmoid"); gate != nullptr && gate->input(0) == x)
      return c.emit("swish", {x});
  }
  return as<"multiply">(c);
}

/// Paddle 2 truncates in floor_divide and Paddle 3 doesn't, so it only gets numbers for which that is the same.
Outputs divide(Mapping& c) {
  if (is_float(c.input()->dtype())) return as<"divide">(c);
  if (std::ranges::all_of(c.node.inputs(), opset::is_never_negative)) return as<"floor_divide">(c);
  Value* size = c.emit("floor_divide", {c.op("Abs", {c.input(0)}), c.op("Abs", {c.input(1)})});
  return c.mul(size, c.op("Mul", {c.op("Sign", {c.input(0)}), c.op("Sign", {c.input(1)})}));
}

Outputs modulo(Mapping& c) {
  if (!c.attributes.flag("fmod")) return as<"remainder">(c);
  Value* size = c.emit("remainder", {c.op("Abs", {c.input(0)}), c.op("Abs", {c.input(1)})});
  return c.mul(size, c.op("Sign", {c.input(0)}));
}

Outputs power(Mapping& c) {
  const DType dtype = c.input()->dtype();
  const DType working = is_float(dtype) ? dtype : DType::Float64;
  if (constant_scalar(c.input(1)) == 2 && c.input(1)->rank() <= c.input()->rank()) return c.mul(c.input(), c.input());
  Value* y = c.emit_as({working, c.output()->type.shape}, "elementwise_pow",
                       {c.cast(c.input(0), working), c.cast(c.input(1), working)});
  return c.cast(y, dtype);
}

template <OpName op>
Outputs of_two(Mapping& c) {
  return c.node.inputs().size() == 2 ? as<op>(c) : spelled(c);
}

Outputs negate(Mapping& c) { return c.mul(c.input(), c.scalar_like(c.input(), -1)); }

Outputs sign(Mapping& c) { return is_float(c.input()->dtype()) ? as<"sign">(c) : spelled(c); }

Outputs reciprocal(Mapping& c) {
  const Node* root = c.input()->produced_by("Sqrt");
  return root != nullptr && c.input()->has_one_use() ? c.emit("rsqrt", {root->input(0)}) : as<"reciprocal">(c);
}

/// Paddle's equal takes floats within 1e-8 for the same.
Outputs equal(Mapping& c) {
  if (!is_float(c.input()->dtype())) return as<"equal">(c);
  return c.op("And", {c.op("LessOrEqual", c.node.inputs()), c.op("GreaterOrEqual", c.node.inputs())});
}

Outputs cast(Mapping& c) {
  if (c.input()->dtype() == c.output()->dtype()) return c.input();
  return c.emit("cast", {c.input()}, {{"dtype", c.output()->dtype()}, {"in_dtype", c.input()->dtype()}});
}

Outputs where(Mapping& c) {
  const DType dtype = c.output()->dtype();
  const DType working = is_float(dtype) && bit_width(dtype) < 32 ? DType::Float32 : widely_supported(dtype);
  const Values operands = broadcast_together(c, {c.input(0), c.cast(c.input(1), working), c.cast(c.input(2), working)});
  return c.cast(c.emit_as({working, c.output()->type.shape}, "where", operands), dtype);
}

Outputs clip(Mapping& c) {
  Value* x = c.input();
  if (const auto bounds = x->dtype() == DType::Float32 ? clip_bounds(c.node) : std::nullopt;
      bounds && bounds->first <= bounds->second) {
    if (*bounds == std::pair(0.0, 6.0)) return c.emit("relu6", {x});
    if (std::isfinite(bounds->first) && std::isfinite(bounds->second))
      return c.emit("clip", {x}, {{"min", bounds->first}, {"max", bounds->second}});
  }
  return spelled(c);
}

Outputs relu(Mapping& c) { return is_float(c.input()->dtype()) ? as<"relu">(c) : spelled(c); }
Outputs elu(Mapping& c) { return c.emit("elu", {c.input()}, {{"alpha", c.attributes.real("alpha", 1)}}); }
Outputs gelu(Mapping& c) {
  return c.emit("gelu", {c.input()}, {{"approximate", c.attributes.text("approximate", "none") == "tanh"}});
}
Outputs leaky_relu(Mapping& c) {
  return c.emit("leaky_relu", {c.input()}, {{"negative_slope", c.attributes.real("alpha", 0.01)}});
}

Outputs hard_sigmoid(Mapping& c) {
  return c.emit("hardsigmoid", {c.input()},
                {{"slope", c.attributes.real("alpha", 0.2)}, {"offset", c.attributes.real("beta", 0.5)}});
}

Outputs prelu(Mapping& c) {
  Value* x = c.input();
  Value* slopes = with_rank(c, c.input(1), x->rank());
  const Dim count = product(slopes->shape());
  const bool is_by_channel = x->rank() > 1 && count.is_constant() && slopes->dim(1) == count && x->dim(1) == count;
  if (is_float(x->dtype()) && x->rank() > 1 && (count == 1 || is_by_channel)) {
    return c.emit("prelu", {x, flattened(c, slopes)}, {{"mode", std::string(count == 1 ? "all" : "channel")}});
  }
  return spelled(c);
}

Outputs random(Mapping& c) {
  Value* shape = c.sizes(c.node.inputs().empty() ? c.ints(c.attributes.ints("shape")) : c.shape_of(c.input()));
  const Type type{DType::Float32, c.output()->type.shape};
  Value* y = nullptr;
  if (c.node.op.starts_with("RandomNormal")) {
    y = c.op("Add", {times(c, c.emit_as(type, "gaussian", {shape}), c.attributes.real("scale", 1)),
                     c.scalar(DType::Float32, c.attributes.real("mean", 0))});
  } else {
    y = c.emit_as(type, "uniform", {shape},
                  {{"min", c.attributes.real("low", 0)}, {"max", c.attributes.real("high", 1)}});
  }
  return c.cast(c.node.op == "Bernoulli" ? c.op("Less", {y, c.cast(c.input(), DType::Float32)}) : y,
                c.output()->dtype());
}

}  // namespace

Mappers elementwise_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish IsNaN Log Mish Sigmoid Sin Sinh "
       "Softplus Softsign Sqrt Tan Tanh",
       as<"">},
      {"Add", as<"add">},
      {"Sub", as<"subtract">},
      {"Mul", multiply},
      {"Div", divide},
      {"Mod", modulo},
      {"Pow", power},
      {"Max", of_two<"maximum">},
      {"Min", of_two<"minimum">},
      {"Neg", negate},
      {"Sign", sign},
      {"Reciprocal", reciprocal},
      {"Equal", equal},
      {"Greater", as<"greater_than">},
      {"GreaterOrEqual", as<"greater_equal">},
      {"Less", as<"less_than">},
      {"LessOrEqual", as<"less_equal">},
      {"And", as<"logical_and">, Takes::Bools},
      {"Or", as<"logical_or">, Takes::Bools},
      {"Xor", as<"logical_xor">, Takes::Bools},
      {"Not", as<"logical_not">, Takes::Bools},
      {"BitwiseAnd", as<"bitwise_and">},
      {"BitwiseOr", as<"bitwise_or">},
      {"BitwiseXor", as<"bitwise_xor">},
      {"BitwiseNot", as<"bitwise_not">},
      {"Cast CastLike", cast, Takes::Anything},
      {"Where", where, Takes::Anything},
      {"Clip", clip},
      {"Relu", relu},
      {"Elu", elu},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"LeakyRelu", leaky_relu},
      {"PRelu", prelu},
      {"Bernoulli RandomNormal RandomNormalLike RandomUniform RandomUniformLike", random, Takes::Anything},
      // Paddle 2 rounds halves away from zero.
      {"Round", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
