#include <cmath>

#include "formats/paddle/write/mapping.hpp"
#include "passes/opset/tools.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <OpName op>
Outputs as(Mapping& c) {
  return c.emit(op.view().empty() ? lowercase(c.node.op) : op.view(), c.node.inputs());
}

Outputs identity(Mapping& c) { return c.input(); }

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

/// Of any number of operands.
template <OpName op>
Outputs folded(Mapping& c) {
  Values inputs = c.node.inputs();
  if (inputs.size() == 1) return inputs[0];
  if (inputs.size() == 2) return as<op>(c);
  Value* last = inputs.back();
  inputs.pop_back();
  return c.op(c.node.op, {c.op(c.node.op, inputs), last});
}

Outputs sum(Mapping& c) { return sum_of(c, c.node.inputs()); }

Outputs mean(Mapping& c) {
  Value* total = sum_of(c, c.node.inputs());
  return c.div(total, c.scalar_like(total, static_cast<double>(c.node.inputs().size())));
}

Outputs negate(Mapping& c) { return c.mul(c.input(), c.scalar_like(c.input(), -1)); }

Outputs sign(Mapping& c) {
  Value* x = c.input();
  return is_float(x->dtype()) ? as<"sign">(c)
                              : c.op("Sub", {c.cast(compare(c, "Greater", x, 0), x->dtype()),
                                             c.cast(compare(c, "Less", x, 0), x->dtype())});
}

Outputs reciprocal(Mapping& c) {
  const Node* root = c.input()->produced_by("Sqrt");
  return root != nullptr && c.input()->has_one_use() ? c.emit("rsqrt", {root->input(0)}) : as<"reciprocal">(c);
}

/// Paddle's equal takes floats within 1e-8 for the same.
Outputs equal(Mapping& c) {
  if (!is_float(c.input()->dtype())) return as<"equal">(c);
  return c.op("And", {c.op("LessOrEqual", c.node.inputs()), c.op("GreaterOrEqual", c.node.inputs())});
}

Outputs is_infinite(Mapping& c) {
  const bool positive = c.attributes.flag("detect_positive", true);
  const bool negative = c.attributes.flag("detect_negative", true);
  if (!positive && !negative) return c.fill(c.shape_of(c.input()), c.scalar(DType::Bool, 0));
  return compare(c, "GreaterOrEqual",
                 positive && negative ? c.op("Abs", {c.input()}) : times(c, c.input(), positive ? 1 : -1), kInfinity);
}

Outputs bit_shift(Mapping& c) {
  Value* factor = c.op("Pow", {c.scalar_like(c.input(), 2), c.op("Min", {c.input(1), c.scalar_like(c.input(), 16)})});
  return c.op(c.attributes.text("direction") == "LEFT" ? "Mul" : "Div", {c.input(), factor});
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
  if (c.node.input(1) != nullptr && constant_scalar(c.input(1)) != -kInfinity)
    x = c.op("Max", {x, as_scalar(c, c.input(1))});
  return c.node.input(2) != nullptr && constant_scalar(c.input(2)) != kInfinity
             ? c.op("Min", {x, as_scalar(c, c.input(2))})
             : x;
}

Outputs relu(Mapping& c) {
  return is_float(c.input()->dtype()) ? as<"relu">(c) : c.op("Max", {c.input(), c.scalar_like(c.input(), 0)});
}
Outputs elu(Mapping& c) { return c.emit("elu", {c.input()}, {{"alpha", c.attributes.real("alpha", 1)}}); }
Outputs gelu(Mapping& c) {
  return c.emit("gelu", {c.input()}, {{"approximate", c.attributes.text("approximate", "none") == "tanh"}});
}
Outputs leaky_relu(Mapping& c) {
  return c.emit("leaky_relu", {c.input()}, {{"negative_slope", c.attributes.real("alpha", 0.01)}});
}

Outputs selu(Mapping& c) {
  return times(c, c.op("Elu", {c.input()}, {{"alpha", c.attributes.real("alpha", 1.67326319217681884765625)}}),
               c.attributes.real("gamma", 1.05070102214813232421875));
}

Outputs hard_sigmoid(Mapping& c) {
  return c.emit("hardsigmoid", {c.input()},
                {{"slope", c.attributes.real("alpha", 0.2)}, {"offset", c.attributes.real("beta", 0.5)}});
}

Outputs thresholded_relu(Mapping& c) {
  Value* x = c.input();
  return c.op("Where", {compare(c, "Greater", x, c.attributes.real("alpha", 1)), x, c.scalar_like(x, 0)});
}

Outputs prelu(Mapping& c) {
  Value* x = c.input();
  Value* slopes = with_rank(c, c.input(1), x->rank());
  const Dim count = product(slopes->shape());
  const bool is_by_channel = x->rank() > 1 && count.is_constant() && slopes->dim(1) == count && x->dim(1) == count;
  if (is_float(x->dtype()) && x->rank() > 1 && (count == 1 || is_by_channel)) {
    return c.emit("prelu", {x, flattened(c, slopes)}, {{"mode", std::string(count == 1 ? "all" : "channel")}});
  }
  return c.op("Where", {compare(c, "Less", x, 0), c.mul(x, slopes), x});
}

Outputs dropout(Mapping& c) {
  const auto is_zero = [&](size_t index) {
    return c.node.input(index) != nullptr && constant_scalar(c.input(index)) == 0;
  };
  require(c.node.input(2) == nullptr || is_zero(2) || is_zero(1), "dropout in training mode is not supported");
  return {c.input(), c.fill(c.shape_of(c.input()), c.scalar(DType::Bool, 1))};
}

/// The scale and the zero point, aligned with input 0.
Values quantization_of(Mapping& c, DType dtype) {
  require(c.attributes.integer("block_size", 0) == 0, "quantisation in blocks is not supported");
  Values parameters{c.cast(c.input(1), dtype),
                    c.node.input(2) != nullptr ? c.cast(c.input(2), dtype) : c.scalar(dtype, 0)};
  for (Value*& x : parameters)
    x = product(x->shape()) == 1 ? as_scalar(c, x) : c.unsqueeze(x, axis_range(1, c.input()->rank() - c.axis(1)));
  return parameters;
}

Outputs quantize(Mapping& c) {
  const DType dtype = c.output()->dtype();
  require(is_integer(dtype), "it can't quantise to {}", dtype);
  const Values parameters = quantization_of(c, DType::Float32);
  Value* levels = c.add(c.op("Round", {c.div(c.cast(c.input(), DType::Float32), parameters[0])}), parameters[1]);
  const double lowest = is_unsigned(dtype) ? 0 : -std::ldexp(1, bit_width(dtype) - 1);
  return c.cast(clipped(c, levels, lowest, lowest + std::ldexp(1, bit_width(dtype)) - 1), dtype);
}

Outputs dequantize(Mapping& c) {
  const Values parameters = quantization_of(c, DType::Float32);
  return c.cast(c.mul(c.sub(c.cast(c.input(), DType::Float32), parameters[1]), parameters[0]), c.output()->dtype());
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
      {"Max", folded<"maximum">},
      {"Min", folded<"minimum">},
      {"Sum", sum},
      {"Mean", mean},
      {"Neg", negate},
      {"Sign", sign},
      {"Reciprocal", reciprocal},
      {"Equal", equal},
      {"Greater", as<"greater_than">},
      {"GreaterOrEqual", as<"greater_equal">},
      {"Less", as<"less_than">},
      {"LessOrEqual", as<"less_equal">},
      {"IsInf", is_infinite},
      {"And", as<"logical_and">, Takes::Bools},
      {"Or", as<"logical_or">, Takes::Bools},
      {"Xor", as<"logical_xor">, Takes::Bools},
      {"Not", as<"logical_not">, Takes::Bools},
      {"BitwiseAnd", as<"bitwise_and">},
      {"BitwiseOr", as<"bitwise_or">},
      {"BitwiseXor", as<"bitwise_xor">},
      {"BitwiseNot", as<"bitwise_not">},
      {"BitShift", bit_shift},
      {"Cast CastLike", cast, Takes::Anything},
      {"Identity", identity, Takes::Anything},
      {"Where", where, Takes::Anything},
      {"Clip", clip},
      {"Relu", relu},
      {"Elu", elu},
      {"Selu", selu},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"LeakyRelu", leaky_relu},
      {"PRelu", prelu},
      {"ThresholdedRelu", thresholded_relu},
      {"Dropout", dropout, Takes::Anything},
      {"QuantizeLinear", quantize, Takes::Anything},
      {"DequantizeLinear", dequantize, Takes::Anything},
      {"Bernoulli RandomNormal RandomNormalLike RandomUniform RandomUniformLike", random, Takes::Anything},
      // Paddle 2 rounds halves away from zero.
      {"Celu DynamicQuantizeLinear Round Shrink", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
