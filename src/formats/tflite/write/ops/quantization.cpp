// Quantised operators become float ones between QUANTIZE and DEQUANTIZE, which integer_form.cpp then folds.
#include "analysis/kernels/kernels.hpp"
#include "analysis/operands.hpp"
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

/// Nothing unless there is a DequantizeLinear, and it reads a constant.
std::optional<Scales> scales_of_stored(const Node* dequantizer) {
  return dequantizer != nullptr && dequantizer->input(0)->constant ? stated_scales(*dequantizer) : std::nullopt;
}

/// The node's result, with the new axis in the codes if it reads stored ones.
Value* unsqueezed_weights(Builder& b, const Node& unsqueeze) {
  const Node* dequantizer = unsqueeze.input(0)->produced_by("DequantizeLinear");
  const auto scales = scales_of_stored(dequantizer);
  const auto axes = constant_ints(unsqueeze.input(1));
  if (!scales || !axes || axes->size() != 1) return unsqueeze.output();
  const int64_t new_axis = normalize_axis(axes->front(), unsqueeze.output()->rank());
  Values operands = dequantizer->inputs();
  operands[0] = b.constant(operands[0]->constant->reshaped(*unsqueeze.output()->type.fixed_shape()));
  operands[0]->name = dequantizer->input(0)->name;
  return b.op("DequantizeLinear", operands, {{"axis", scales->axis + (new_axis <= scales->axis ? 1 : 0)}});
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
  // A convolution of one axis has become one of two.
  if (const Node* unsqueeze = weights->produced_by("Unsqueeze")) weights = unsqueezed_weights(b, *unsqueeze);
  const Node* dequantizer = weights->produced_by("DequantizeLinear");
  const auto scales = scales_of_stored(dequantizer);
  if (!scales) return b.transpose(weights, permutation);
  Values operands = dequantizer->inputs();
  operands[0] = transposed_weights(b, operands[0], permutation);
  return b.op("DequantizeLinear", operands, {{"axis", scales->transposed(permutation).axis}});
}

Mappers quantization_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"QuantizeLinear", quantize, Takes::Anything},
      {"DequantizeLinear", dequantize, Takes::Anything},
  });
  return kMappers;
}

}  // namespace netgraft::tflite
