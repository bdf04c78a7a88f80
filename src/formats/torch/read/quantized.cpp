#include "formats/torch/read/quantized.hpp"

#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"

namespace netgraft::torch {
namespace {

constexpr int64_t kQInt8 = 12;
constexpr auto kQuantizedTypes = std::to_array({DType::Int8, DType::UInt8, DType::Int32});

/// Their results have the scale and zero point of their operand.
constexpr auto kKeepingScale = std::to_array<std::string_view>({"adaptive_avg_pool1d",
                                                                "adaptive_avg_pool2d",
                                                                "adaptive_avg_pool3d",
                                                                "avg_pool2d",
                                                                "avg_pool3d",
                                                                "channel_shuffle",
                                                                "clamp",
                                                                "constant_pad_nd",
                                                                "dropout",
                                                                "hardtanh",
                                                                "leaky_relu",
                                                                "max_pool1d",
                                                                "max_pool2d",
                                                                "max_pool3d",
                                                                "mean",
                                                                "pad",
                                                                "pixel_shuffle",
                                                                "reflection_pad1d",
                                                                "reflection_pad2d",
                                                                "relu",
                                                                "relu6",
                                                                "upsample_bilinear2d",
                                                                "upsample_nearest2d"});

Attributes axis_attribute(const Quantized& quantized) {
  return quantized.axis.is(Kind::None) ? Attributes() : Attributes{{"axis", quantized.axis.known_integer()}};
}

/// Views and questions about sizes work on the integers.
Datum call_on_integers(Machine& machine, const std::string& op, Arguments arguments) {
  const Quantized source = Quantized::of(arguments.values[0]);
  arguments.values[0] = source.integers;
  const auto wrapped = [&](const Datum& result) {
    if (!result.is(Kind::Tensor)) return result;
    require(source.axis.is(Kind::None) && machine.read(result)->dtype() == machine.read(source.integers)->dtype(),
            "it is not supported for this quantised tensor");
    return Quantized{result, source.scale, source.zero_point}.datum(machine.heap);
  };
  const Datum result = machine.call_with(op, std::move(arguments));
  if (!result.is_sequence()) return wrapped(result);
  return machine.heap.list(result.items() | std::views::transform(wrapped) | std::ranges::to<Data>());
}

}  // namespace

Quantized Quantized::of(const Datum& datum) {
  if (datum.is(Kind::Failed)) fail("{}", datum.cell->text);
  require(datum.is(Kind::Quantized), "a quantised tensor is needed where there is {}", datum.kind);
  const Data& items = datum.cell->content.items;
  return {items.at(0), items.at(1), items.at(2), items.at(3)};
}

DType quantized_dtype(int64_t code) {
  require(code >= kQInt8 && code < kQInt8 + std::ssize(kQuantizedTypes), "the quantised type {} is not supported",
          code);
  return kQuantizedTypes[code - kQInt8];
}

int64_t quantized_code(DType dtype) {
  return kQInt8 + (std::ranges::find(kQuantizedTypes, dtype) - kQuantizedTypes.begin());
}

Values quantization_operands(Machine& machine, const Quantized& quantized, DType dtype) {
  Builder& b = machine.builder;
  const auto operand = [&](const Datum& datum, DType type) {
    Value* value = datum.is_number() ? number_as(b, datum, type) : b.cast(machine.read(datum), type);
    return quantized.axis.is(Kind::None) ? as_scalar(b, value) : flattened(b, value);
  };
  return {operand(quantized.scale, DType::Float32), operand(quantized.zero_point, dtype)};
}

Datum quantize(Machine& machine, Value* x, Quantized like, DType dtype) {
  require(dtype == DType::Int8 || dtype == DType::UInt8, "only 8 bits are supported, and not {}", dtype);
  const Values operands = quantization_operands(machine, like, dtype);
  Builder& b = machine.builder;
  x = b.cast(x, DType::Float32);
  if (!x->constant || !operands[0]->constant || !operands[1]->constant) {
    like.integers = machine.tensor(b.op("QuantizeLinear", {x, operands[0], operands[1]}, axis_attribute(like)));
    return like.datum(machine.heap);
  }
  // A weight is stored as its integers. PyTorch multiplies by the inverse of the scale.
  const int64_t axis = like.axis.is(Kind::None) ? x->rank() : normalize_axis(like.axis.known_integer(), x->rank());
  const auto aligned = [&](Value* parameter) { return b.unsqueeze(parameter, axis_range(1, x->rank() - axis)); };
  Value* steps = b.op("Round", {b.mul(x, aligned(b.op("Reciprocal", {operands[0]})))});
  const double lowest = dtype == DType::Int8 ? INT8_MIN : 0;
  Value* levels = clipped(b, b.add(steps, aligned(b.cast(operands[1], DType::Float32))), lowest, lowest + UINT8_MAX);
  like.integers = machine.tensor(b.cast(levels, dtype));
  return like.datum(machine.heap);
}

Value* dequantize(Machine& machine, const Datum& quantized) {
  const Quantized parts = Quantized::of(quantized);
  Value* integers = machine.read(parts.integers);
  const Values operands = quantization_operands(machine, parts, integers->dtype());
  return machine.builder.op("DequantizeLinear", {integers, operands[0], operands[1]}, axis_attribute(parts));
}

std::optional<Datum> call_on_quantized(Machine& machine, const std::string& op, Arguments arguments) {
  const std::string_view name = std::string_view(op).substr(op.rfind(':') + 1);
  if (!op.starts_with("aten::") && op != "prim::shape") return std::nullopt;
  Datum& first = arguments.values[0];
  const bool joins = (name == "cat" || name == "stack") && first.is_sequence();
  if (!joins && !first.is(Kind::Quantized)) return std::nullopt;
  const bool is_view =
      std::ranges::any_of(overloads_of(op), [](const Overload& overload) { return overload.row->role >= Role::Views; });
  if (!joins && (is_view || name == "clone")) return call_on_integers(machine, op, std::move(arguments));

  Quantized result = Quantized::of(joins ? first.items().at(0) : first);
  const DType dtype = machine.read(result.integers)->dtype();
  // The result fills the range of the type.
  if (name == "sigmoid" || name == "hardsigmoid" || name == "tanh") {
    const int64_t lowest = dtype == DType::Int8 ? INT8_MIN : 0;
    result.scale = Datum::of(name == "tanh" ? 2.0 / 256 : 1.0 / 256);
    result.zero_point = Datum::of(name == "tanh" ? lowest + 128 : lowest);
  } else if (!joins && !std::ranges::contains(kKeepingScale, name)) {
    return std::nullopt;
  }
  const auto as_floats = [&](const Datum& datum) { return machine.tensor(dequantize(machine, datum)); };
  first = joins ? machine.heap.list(first.items() | std::views::transform(as_floats) | std::ranges::to<Data>())
                : as_floats(first);
  return quantize(machine, machine.read(machine.call_with(op, std::move(arguments))), result, dtype);
}

}  // namespace netgraft::torch
