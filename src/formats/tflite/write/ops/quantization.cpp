// Quantised operators become float ones between QUANTIZE and DEQUANTIZE, which integer_form.cpp then folds.
#include "analysis/kernels/kernels.hpp"
#include "formats/tflite/write/mapping.hpp"

namespace netgraft::tflite {
namespace {

Outputs quantize(Mapping& c) {
  const auto scales = stated_scales(c.node);
  if (!scales || !scales->is_uniform() || c.input()->constant) return spelled(c);
  Attributes notes;
  note_scales(notes, output_place(0), *scales);
  return c.emit("QUANTIZE", {c.cast(c.input(), DType::Float32)}, notes);
}

Outputs dequantize(Mapping& c) {
  const auto scales = stated_scales(c.node);
  if (!scales || (!c.input()->constant && (!scales->is_uniform() || c.input()->dtype() == DType::Int32)))
    return spelled(c);
  Attributes notes;
  note_scales(notes, input_place(0), *scales);
  return c.cast(c.emit_as({DType::Float32, c.output()->type.shape}, "DEQUANTIZE", {c.input()}, notes),
                c.output()->dtype());
}

Value* real_operand(Mapping& c, size_t first, int64_t axis) {
  return c.op("DequantizeLinear", {c.input(first), c.input(first + 1), c.input(first + 2)}, {{"axis", axis}});
}

Outputs quantized_product(Mapping& c) {
  const bool convolves = c.node.op == "QLinearConv";
  require(product(c.input(1)->shape()) == 1 && product(c.input(6)->shape()) == 1,
          "TFLite has one scale for a tensor that is computed");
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
      "TFLite has no exact sums of more than {} products of integers", kLongestExact);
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

std::optional<Scales> stated_scales(const Node& node) {
  const DType dtype = (node.op == "QuantizeLinear" ? node.output() : node.input(0))->dtype();
  const Value* scale = node.input(1);
  const Value* zero = node.input(2);
  if (!scale->constant || (zero != nullptr && !zero->constant) || node.attributes.integer("block_size", 0) != 0)
    return std::nullopt;
  const Ints shape = scale->constant->count() == 1 ? Ints() : scale->constant->shape();
  const Scales scales{converted(*scale->constant, DType::Float32).reshaped(shape),
                      zero != nullptr ? zero->constant->reshaped(shape) : broadcast_to(Tensor::scalar(dtype, 0), shape),
                      shape.empty() ? 0 : normalize_axis(node.attributes.integer("axis", 1), node.input(0)->rank())};
  const bool has_kernel = dtype == DType::Int8 || dtype == DType::UInt8 ||
                          ((dtype == DType::Int16 || dtype == DType::Int32) && scales.zero_points.uniform_value() == 0);
  const bool are_positive = std::ranges::all_of(
      scales.scales.reals(), [](double step) { return std::isnormal(static_cast<float>(step)) && step > 0; });
  return has_kernel && are_positive ? std::optional(scales) : std::nullopt;
}

Value* transposed_weights(Builder& b, Value* weights, const Ints& permutation) {
  if (weights->constant) {
    Value* moved = b.constant(transposed(*weights->constant, permutation));
    moved->name = weights->name;
    return moved;
  }
  const Node* dequantizer = weights->produced_by("DequantizeLinear");
  const auto scales =
      dequantizer != nullptr && dequantizer->input(0)->constant ? stated_scales(*dequantizer) : std::nullopt;
  if (!scales) return b.transpose(weights, permutation);
  Values operands = dequantizer->inputs();
  operands[0] = transposed_weights(b, operands[0], permutation);
  return b.op("DequantizeLinear", operands, {{"axis", scales->transposed(permutation).axis}});
}

Mappers quantization_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"QuantizeLinear", quantize, Takes::Anything},
      {"DequantizeLinear", dequantize, Takes::Anything},
      {"QLinearConv QLinearMatMul", quantized_product, Takes::Anything},
      {"ConvInteger MatMulInteger", unscaled_product, Takes::Anything},
  });
  return kMappers;
}

}  // namespace netgraft::tflite
