#include "builder/fourier.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"

namespace netgraft {
namespace {

Value* conjugated(Builder& b, Value* signal) {
  return signal->dim(-1) == 1 ? signal : b.mul(signal, b.cast(b.ints({1, -1}), signal->dtype()));
}

Value* half_of(Builder& b, Value* length) { return b.op("Add", {b.div(length, b.integer(2)), b.integer(1)}); }

/// From the `parts` of each sample to the two of each bin.
Tensor fourier_matrix(DType dtype, int64_t length, int64_t parts, int64_t bins, bool is_inverse) {
  Reals cosines;
  Reals sines;
  for (int64_t i = 0; i < length; ++i) {
    const double angle = (is_inverse ? 2 : -2) * std::numbers::pi * i / length;
    cosines.push_back(std::cos(angle));
    // The rounding of pi would give the middle bin of a real signal an imaginary part, and so a random angle.
    sines.push_back(2 * i == length ? 0 : std::sin(angle));
  }
  Reals entries;
  for (int64_t row = 0; row < length * parts; ++row) {
    const bool is_real = row % parts == 0;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const int64_t turn = row / parts * bin % length;
      entries.push_back(is_real ? cosines[turn] : -sines[turn]);
      entries.push_back(is_real ? sines[turn] : cosines[turn]);
    }
  }
  return Tensor::of_reals(dtype, {length * parts, 2 * bins}, entries);
}

/// Needs opset 17.
Value* fourier_transform(Builder& b, Value* signal, int64_t axis) {
  // ONNX Runtime takes axis 0 for a batch.
  Value* batch = b.unsqueeze(signal, {0});
  Value* spectrum = b.squeeze(b.op("DFT", {batch, nullptr, b.integer(axis + 1)}), {0});
  spectrum->type.shape = signal->shape();
  spectrum->type.shape->back() = 2;
  return spectrum;
}

/// The first and the middle bin of a real signal are real. A runtime leaves noise of either sign in their imaginary
/// parts, which turns a phase of pi into -pi.
Value* with_real_edges(Builder& b, Value* spectrum, Value* signal, int64_t axis) {
  Value* doubled = times(b, positions(b, size_of(b, spectrum, axis), spectrum->rank() - axis - 1), 2);
  Value* is_edge = b.op("Or", {compare(b, "Equal", doubled, 0), b.op("Equal", {doubled, size_of(b, signal, axis)})});
  Value* is_noise = b.op("And", {is_edge, b.cast(b.ints({0, 1}), DType::Bool)});
  if (signal->dim(-1) == 2) {
    // A complex signal may hold real numbers, as those bins do after a transform along another axis.
    Value* imaginary = b.reduce("ReduceL1", b.slice(signal, -1, 1), {axis}, true);
    is_noise = b.op("And", {is_noise, compare(b, "Equal", imaginary, 0)});
  }
  return b.where(is_noise, b.scalar_like(spectrum, 0), spectrum);
}

/// The first `bins`, as a product with a constant matrix. The axis must have a fixed size.
Value* fourier_product(Builder& b, Value* signal, int64_t axis, bool is_inverse, int64_t bins) {
  const int64_t last = signal->rank() - 2;
  Value* matrix =
      b.constant(fourier_matrix(signal->dtype(), signal->dim(axis).value(), signal->dim(-1).value(), bins, is_inverse));
  Value* rows = merge_axes(b, swapped(b, signal, axis, last), last, last + 2);
  return swapped(b, split_axis(b, b.op("MatMul", {rows, matrix}), last, bins, 2), axis, last);
}

}  // namespace

Value* part_of(Builder& b, Value* signal, int64_t part) {
  return b.gather(signal, b.integer(part), signal->rank() - 1);
}

Value* transform_axis(Builder& b, int target_opset, Value* signal, int64_t axis, bool is_inverse, bool is_halved) {
  constexpr int64_t kLongestProduct = 2048;  // The matrix of a real signal then has 16 MB.
  // Unless the length is a power of two, ONNX Runtime's DFT is slow, and in float32 keeps only three or four digits.
  const int64_t length = signal->dim(axis).constant().value_or(0);
  const bool is_fast = std::has_single_bit(static_cast<uint64_t>(length));
  if (length > 0 && length <= kLongestProduct && (!is_fast || length == 1 || target_opset < 17)) {
    return fourier_product(b, signal, axis, is_inverse, is_halved ? (length / 2) + 1 : length);
  }
  if (is_inverse) signal = conjugated(b, signal);
  Value* spectrum = fourier_transform(b, is_fast ? signal : b.cast(signal, DType::Float64), axis);
  spectrum = b.cast(is_halved ? first_half(b, spectrum, axis) : spectrum, signal->dtype());
  if (!is_inverse || signal->dim(-1) == 1) spectrum = with_real_edges(b, spectrum, signal, axis);
  return is_inverse ? conjugated(b, spectrum) : spectrum;
}

Value* first_half(Builder& b, Value* spectrum, int64_t axis) {
  return b.op("Slice",
              {spectrum, b.ints({0}), as_index_list(b, half_of(b, size_of(b, spectrum, axis))), b.ints({axis})});
}

Value* whole_spectrum(Builder& b, Value* half, int64_t axis, Value* length) {
  Value* count = half_of(b, length);
  half = with_length(b, half, axis, count);
  Value* mirrored = b.gather(half, b.op("Range", {b.sub(length, count), b.integer(0), b.integer(-1)}), axis);
  return b.concat({half, conjugated(b, mirrored)}, axis);
}

}  // namespace netgraft
