// Products and convolutions of quantised tensors. Paddle has no such kernels, and float64 holds their sums exactly.
#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

/// A scale or a zero point, with `trailing_axes` of size 1 if there is one for each row or channel.
Value* aligned_parameter(Mapping& c, size_t index, DType dtype, int64_t trailing_axes) {
  Value* x = c.cast(c.input(index), dtype);
  if (product(x->shape()) == 1) return as_scalar(c, x);
  return x->rank() == 1 ? c.unsqueeze(x, axis_range(1, 1 + trailing_axes)) : x;
}

Value* without_zero_point(Mapping& c, size_t index, size_t zero_index, int64_t trailing_axes) {
  Value* x = c.cast(c.input(index), DType::Float64);
  return c.node.input(zero_index) == nullptr
             ? x
             : c.sub(x, aligned_parameter(c, zero_index, DType::Float64, trailing_axes));
}

/// The arguments are the places of the second factor, and of both zero points.
Value* integer_sums(Mapping& c, size_t second, size_t first_zero, size_t second_zero) {
  if (!c.node.op.contains("Conv"))
    return c.op("MatMul", {without_zero_point(c, 0, first_zero, 1), without_zero_point(c, second, second_zero, 0)});
  const int64_t rank = c.input(second)->rank();
  return c.op("Conv", {without_zero_point(c, 0, first_zero, 0), without_zero_point(c, second, second_zero, rank - 1)},
              c.attributes);
}

Outputs unscaled_product(Mapping& c) { return c.cast(integer_sums(c, 1, 2, 3), DType::Int32); }

Outputs quantized_product(Mapping& c) {
  const bool convolves = c.node.op.contains("Conv");
  Value* sums = integer_sums(c, 3, 2, 5);
  const int64_t after_channels = convolves ? sums->rank() - 2 : 0;
  if (c.node.input(8) != nullptr) sums = c.add(sums, aligned_parameter(c, 8, DType::Float64, after_channels));
  Value* step =
      c.mul(aligned_parameter(c, 1, DType::Float32, 1), aligned_parameter(c, 4, DType::Float32, after_channels));
  Value* steps = c.mul(c.cast(sums, DType::Float32), c.div(step, aligned_parameter(c, 6, DType::Float32, 1)));
  const DType dtype = c.output()->dtype();
  require(dtype == DType::Int8 || dtype == DType::UInt8, "it can't quantise to {}", dtype);
  const double lowest = dtype == DType::Int8 ? INT8_MIN : 0;
  Value* levels = c.add(c.op("Round", {steps}), aligned_parameter(c, 7, DType::Float32, 1));
  return c.cast(clipped(c, levels, lowest, lowest + UINT8_MAX), dtype);
}

}  // namespace

Mappers integer_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"ConvInteger MatMulInteger", unscaled_product, Takes::Anything},
      {"QLinearConv QLinearMatMul", quantized_product, Takes::Anything},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
