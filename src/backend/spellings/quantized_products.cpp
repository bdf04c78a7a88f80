// Products and convolutions of quantised tensors, computed in floats.
#include "backend/spellings.hpp"

namespace netgraft::spellings {
namespace {

Value* real_operand(Mapping& c, size_t first, int64_t axis) {
  return c.op("DequantizeLinear", {c.input(first), c.input(first + 1), c.input(first + 2)}, {{"axis", axis}});
}

Outputs quantized_product(Mapping& c) {
  const bool convolves = c.node.op == "QLinearConv";
  require(product(c.input(1)->shape()) == 1 && product(c.input(6)->shape()) == 1,
          "{} has one scale for a tensor that is computed", c.rules.title);
  Values operands{real_operand(c, 0, 0), real_operand(c, 3, convolves ? 0 : -1)};
  if (c.node.input(8) != nullptr)
    operands.push_back(c.mul(c.cast(c.input(8), DType::Float32), c.mul(c.input(1), c.input(4))));
  return c.op("QuantizeLinear", {c.op(convolves ? "Conv" : "MatMul", operands, c.attributes), c.input(6), c.input(7)});
}

/// Float32 holds the sums exactly if they are short, and closely enough if they are made floats anyway.
Outputs unscaled_product(Mapping& c) {
  constexpr int64_t kLongestExact = 256;
  const bool convolves = c.node.op == "ConvInteger";
  const Value* weights = c.input(1);
  const Dim terms = convolves ? product(std::span(weights->shape()).subspan(1)) : c.input()->dim(-1);
  const auto makes_floats = [](const Use& use) {
    return use.user->is("Cast") && is_float(use.user->output()->dtype());
  };
  require(
      terms.constant().value_or(INT64_MAX) <= kLongestExact || std::ranges::all_of(c.output()->uses(), makes_floats),
      "{} has no exact sums of more than {} products of integers", c.rules.title, kLongestExact);
  const auto centred = [&](size_t index, int64_t trailing_axes) {
    Value* x = c.cast(c.input(index), DType::Float32);
    if (c.node.input(2 + index) == nullptr) return x;
    Value* zero = c.cast(c.input(2 + index), DType::Float32);
    return c.sub(x, zero->rank() == 1 ? c.unsqueeze(zero, axis_range(1, 1 + trailing_axes)) : zero);
  };
  const Values operands{centred(0, convolves ? 0 : 1), centred(1, convolves ? weights->rank() - 1 : 0)};
  return c.cast(c.op("Round", {c.op(convolves ? "Conv" : "MatMul", operands, c.attributes)}), DType::Int32);
}

}  // namespace

Mappers quantized_product_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"QLinearConv QLinearMatMul", quantized_product, Takes::Anything},
      {"ConvInteger MatMulInteger", unscaled_product, Takes::Anything},
  });
  return kMappers;
}

}  // namespace netgraft::spellings
