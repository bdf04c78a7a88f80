// How ONNX operators become TFLite's. A node has the name of its builtin operator, its options as attributes, and the
// scales of its integers as the notes of scales.hpp. Each file of ops/ ends in its table; lower.cpp joins them.
#pragma once

#include "backend/spellings.hpp"
#include "formats/tflite/scales.hpp"

namespace netgraft::tflite {

inline constexpr std::string_view kDomain = "tflite";
/// The GPU takes no more.
inline constexpr int64_t kGpuRank = 4;
/// Micro joins no more in one CONCATENATION.
inline constexpr size_t kMostMicroParts = 10;

inline Value* emit(Builder& b, const Type& type, std::string_view op, Values operands, Attributes attributes = {}) {
  return emit_in(kDomain, b, {type}, op, std::move(operands), std::move(attributes))[0];
}

inline Value* int32s(Builder& b, const Ints& numbers) {
  return b.constant(Tensor::of_ints(DType::Int32, {std::ssize(numbers)}, numbers));
}

/// For an operator that takes the node's operands as they are.
template <OpName op>
Outputs as(Mapping& c) {
  return c.emit(op.view(), c.node.inputs());
}

/// A Transpose that weights have behind them already, even if they are quantised or shared.
Value* transposed_weights(Builder& b, Value* weights, const Ints& permutation);
/// Those of a QuantizeLinear or a DequantizeLinear, if TFLite's tensors can state them.
std::optional<Scales> stated_scales(const Node& node);
/// Whether integers are sizes or positions, or are made of such, so that 32 bits hold them.
bool fits_32_bits(const Value* x);

Mappers detection_mappers();
Mappers elementwise_mappers();
Mappers indexing_mappers();
Mappers product_mappers();
Mappers quantization_mappers();
Mappers reduction_mappers();
Mappers shape_mappers();
Mappers window_mappers();

}  // namespace netgraft::tflite
