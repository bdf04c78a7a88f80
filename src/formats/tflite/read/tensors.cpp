#include "formats/tflite/read/tensors.hpp"

#include <cmath>

#include "analysis/kernels/kernels.hpp"
#include "formats/tflite/read/sparse.hpp"
#include "formats/tflite/types.hpp"
#include "support/limits.hpp"

namespace netgraft::tflite {
namespace {

constexpr int kResourceType = 13;

DType stored_dtype(const fb::Tensor& tensor) {
  require(tensor.type() >= 0 && tensor.type() < std::ssize(kTypes), "its type number {} is unknown", tensor.type());
  return kTypes[tensor.type()];
}

bool is_packed(DType dtype) { return bit_width(dtype) == 2 || bit_width(dtype) == 4; }

/// The first element is in the low bits.
Tensor unpacked(const Tensor& packed) {
  const int bits = bit_width(packed.dtype());
  const int sign = packed.dtype() == DType::UInt4 ? 0 : 1 << (bits - 1);
  return Tensor::computed(DType::Int8, packed.shape(), {&packed, 1}, [packed, bits, sign](char* out) {
    const Bytes bytes = packed.bytes();
    for (int64_t i = 0, count = packed.count(); i < count; ++i) {
      const int code = (load<uint8_t>(bytes.data(), i * bits / 8) >> (i * bits % 8)) & ((1 << bits) - 1);
      out[i] = static_cast<char>((code ^ sign) - sign);
    }
  });
}

/// Their number, where each starts and the last ends, and then their bytes.
Tensor strings_in(const FileRange& range, Ints shape) {
  const int64_t count = element_count(shape);
  const Ints numbers =
      Tensor::from_file(DType::Int32, {count + 2}, range.part(0, (count + 2) * sizeof(int32_t))).ints();
  require(numbers[0] == count, "it has {} strings for {} elements", numbers[0], count);
  Strings strings;
  for (int64_t i = 1; i <= count; ++i) {
    require(numbers[i] >= 0 && numbers[i] <= numbers[i + 1], "the offsets of its strings are out of order");
    strings.emplace_back(range.part(numbers[i], numbers[i + 1] - numbers[i]).read().view);
  }
  return Tensor::of_strings(std::move(shape), std::move(strings));
}

Tensor constant_at(const File& file, const fb::Subgraph& subgraph, int64_t index) {
  const auto content = content_of(file, *item_at(subgraph.tensors(), index, "the tensor"));
  require(content && is_arithmetic(content->dtype()), "its scales and zero points must be constant numbers");
  return *content;
}

Scales block_scales(const File& file, const fb::Subgraph& subgraph, const fb::Tensor& tensor,
                    const fb::Blockwise& blocks) {
  Ints shape = ints_of(tensor.shape());
  require(!shape.empty() && blocks.block_size() > 0 && shape.back() % blocks.block_size() == 0,
          "its last axis can't be cut into blocks of {}", blocks.block_size());
  shape.back() /= blocks.block_size();
  Scales scales{.scales = converted(constant_at(file, subgraph, blocks.scales()), DType::Float32).reshaped(shape),
                .axis = std::ssize(shape) - 1,
                .block = blocks.block_size(),
                .has_4_bits = stored_dtype(tensor) == DType::Int4 || stored_dtype(tensor) == DType::Int2};
  const Tensor zeros = blocks.zero_points() < 0 ? broadcast_to(Tensor::scalar(dtype_of(tensor), 0), shape)
                                                : constant_at(file, subgraph, blocks.zero_points()).reshaped(shape);
  scales.zero_points = converted(zeros, dtype_of(tensor));
  return scales;
}

}  // namespace

DType dtype_of(const fb::Tensor& tensor) {
  return is_packed(stored_dtype(tensor)) ? DType::Int8 : stored_dtype(tensor);
}
bool is_resource(const fb::Tensor& tensor) { return tensor.type() == kResourceType; }

Type type_of(const fb::Tensor& tensor) {
  const Ints sizes = ints_of(tensor.shape());
  const Ints signature = ints_of(tensor.shape_signature());
  require_rank(std::ssize(sizes));
  Shape shape;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const bool is_dynamic = sizes[axis] < 0 || (signature.size() == sizes.size() && signature[axis] < 0);
    shape.push_back(is_dynamic ? Dim::unknown() : Dim(sizes[axis]));
  }
  return {dtype_of(tensor), shape};
}

std::optional<Tensor> content_of(const File& file, const fb::Tensor& tensor) {
  require(tensor.external_buffer() == 0, "its content is in another file, which is not supported");
  const FileRange range = file.buffer(tensor.buffer());
  const DType dtype = stored_dtype(tensor);
  const Ints shape = ints_of(tensor.shape());
  if (dtype == DType::Undefined) return std::nullopt;
  if (tensor.sparsity() != nullptr) return densified(*tensor.sparsity(), dtype, shape, range);
  if (range.size() == 0) return std::nullopt;
  if (dtype == DType::String) return strings_in(range, shape);
  require(byte_size(dtype, shape) <= range.size(), "its buffer has {} bytes, and its shape needs {}", range.size(),
          byte_size(dtype, shape));
  const Tensor content = Tensor::from_file(dtype, shape, range.part(0, byte_size(dtype, shape)));
  return is_packed(dtype) ? unpacked(content) : content;
}

std::optional<Scales> scales_of(const File& file, const fb::Subgraph& subgraph, const fb::Tensor& tensor) {
  const fb::Quantization* stated = tensor.quantization();
  const DType dtype = dtype_of(tensor);
  if (stated == nullptr || !is_integer(dtype)) return std::nullopt;
  if (const fb::Blockwise* blocks = stated->details_as_Blockwise())
    return block_scales(file, subgraph, tensor, *blocks);
  require(stated->details_type() == fb::QuantizationDetails::NONE, "its kind of quantisation is not supported");
  const auto scales = std::ranges::to<Reals>(items_of(stated->scale()));
  // Converters write a scale of 0 for plain integers.
  if (std::ranges::all_of(scales, [](double scale) { return scale == 0; })) return std::nullopt;
  require(std::ranges::all_of(scales, [](double scale) { return scale >= 0 && std::isfinite(scale); }),
          "a scale is negative or not finite");

  const Ints shape = ints_of(tensor.shape());
  // A bias may have the axis of the weights that it goes with.
  const int64_t axis = shape.size() == 1 ? 0 : stated->axis();
  const int64_t count = std::ssize(scales);
  require(count == 1 || (axis >= 0 && axis < std::ssize(shape) && shape[axis] == count),
          "its {} scales don't fit its axis {}", count, axis);
  Ints zeros = ints_of(stated->zero_point());
  if (zeros.size() <= 1) zeros.assign(count, zeros.empty() ? 0 : zeros[0]);
  const Ints each = count == 1 ? Ints() : Ints{count};
  const Tensor zero_points = Tensor::of_ints(dtype, each, zeros);
  require(zero_points.ints() == zeros, "a zero point is beyond the range of {}", dtype);
  return Scales{Tensor::of_reals(DType::Float32, each, scales), zero_points, count == 1 ? 0 : axis};
}

}  // namespace netgraft::tflite
