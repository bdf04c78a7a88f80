// Quantised tensors. An operator dequantises them, computes in floats and quantises again, which runtimes fuse.
#pragma once

#include "formats/torch/read/machine.hpp"

namespace netgraft::torch {

/// The items of a datum of Kind::Quantized.
struct Quantized {
  /// Throws for any other kind.
  static Quantized of(const Datum& datum);
  Datum datum(Heap& heap) const { return heap.compound(Kind::Quantized, {integers, scale, zero_point, axis}); }

  Datum integers;
  /// Numbers, or tensors.
  Datum scale;
  Datum zero_point;
  /// None unless there is a scale for each channel.
  Datum axis = Datum::none();
};

/// For the numbers of qint8, quint8 and qint32, and back.
DType quantized_dtype(int64_t code);
int64_t quantized_code(DType dtype);

/// The scale and the zero point as ONNX takes them.
Values quantization_operands(Machine& machine, const Quantized& quantized, DType dtype);
/// With the parameters of `like`, whose integers aren't read.
Datum quantize(Machine& machine, Value* x, Quantized like, DType dtype);
Value* dequantize(Machine& machine, const Datum& quantized);

/// For the operators of aten that take plain and quantised tensors alike. Nothing for the others.
std::optional<Datum> call_on_quantized(Machine& machine, const std::string& op, Arguments arguments);

}  // namespace netgraft::torch
