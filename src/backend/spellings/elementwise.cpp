// Operators that work element by element.
#include <cmath>
#include <ranges>
#include "backend/spellings.hpp"

namespace netgraft::spellings {
namespace {

Outputs identity(Mapping& c) { return c.input(); }

Outputs sum(Mapping& c) { return sum_of(c, c.node.inputs()); }

Outputs mean(Mapping& c) {
  Value* total = sum_of(c, c.node.inputs());
  return c.div(total, c.scalar_like(total, static_cast<double>(c.node.inputs().size())));
}

Outputs is_infinite(Mapping& c) {
  const bool positive = c.attributes.flag("detect_positive", true);
  const bool negative = c.attributes.flag("detect_negative", true);
  if (!positive && !negative) return c.fill(c.shape_of(c.input()), c.scalar(DType::Bool, 0));
  return compare(c, "GreaterOrEqual",
                 positive && negative ? c.op("Abs", {c.input()})
                 : positive           ? c.input()
                                      : c.op("Neg", {c.input()}),
                 HUGE_VAL);
}

Outputs bit_shift(Mapping& c) {
  Value* factor = c.op("Pow", {c.scalar_like(c.input(), 2), c.op("Min", {c.input(1), c.scalar_like(c.input(), 16)})});
  return c.op(c.attributes.text("direction") == "LEFT" ? "Mul" : "Div", {c.input(), factor});
}

Outputs selu(Mapping& c) {
  return times(c, c.op("Elu", {c.input()}, {{"alpha", c.attributes.real("alpha", 1.67326319217681884765625)}}),
               c.attributes.real("gamma", 1.05070102214813232421875));
}

Outputs thresholded_relu(Mapping& c) {
  Value* x = c.input();
  return c.op("Where", {compare(c, "Greater", x, c.attributes.real("alpha", 1)), x, c.scalar_like(x, 0)});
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

Outputs sign(Mapping& c) {
  Value* x = c.input();
  return c.op("Sub", {c.cast(compare(c, "Greater", x, 0), x->dtype()), c.cast(compare(c, "Less", x, 0), x->dtype())});
}

Outputs clip(Mapping& c) {
  Value* x = c.input();
  if (c.node.input(1) != nullptr && constant_scalar(c.input(1)) != -HUGE_VAL)
    x = c.op("Max", {x, as_scalar(c, c.input(1))});
  if (c.node.input(2) != nullptr && constant_scalar(c.input(2)) != HUGE_VAL)
    x = c.op("Min", {x, as_scalar(c, c.input(2))});
  return x;
}

Outputs relu(Mapping& c) { return c.op("Max", {c.input(), c.scalar_like(c.input(), 0)}); }
Outputs prelu(Mapping& c) {
  return c.op("Where", {compare(c, "Less", c.input(), 0), c.mul(c.input(), c.input(1)), c.input()});
}

/// Of more than two operands, or of one.
Outputs extreme(Mapping& c) {
  Value* y = c.input();
  for (Value* x : c.node.inputs() | std::views::drop(1)) y = c.op(c.node.op, {y, x});
  return y;
}

}  // namespace

Mappers elementwise_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Identity", identity, Takes::Anything},
      {"Sum", sum},
      {"Mean", mean},
      {"Max Min", extreme},
      {"IsInf", is_infinite},
      {"BitShift", bit_shift},
      {"Sign", sign},
      {"Clip", clip},
      {"Relu", relu},
      {"PRelu", prelu},
      {"Selu", selu},
      {"ThresholdedRelu", thresholded_relu},
      {"Dropout", dropout, Takes::Anything},
      {"QuantizeLinear", quantize, Takes::Anything},
      {"DequantizeLinear", dequantize, Takes::Anything},
      {"Celu DynamicQuantizeLinear Shrink", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::spellings
