#include <algorithm>

#include "analysis/kernels/kernels.hpp"
#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

/// The bytes of one index along `axis`, and how many times that axis is walked.
std::pair<int64_t, int64_t> slab_and_repeats(const Tensor& tensor, int64_t axis) {
  const std::span shape(tensor.shape());
  return {byte_size(tensor.dtype(), shape.subspan(axis + 1)), element_count(shape.first(axis))};
}

Tensors slice(const Node& node, const Tensor& data, const Ints& shape) {
  const auto ranges = slice_ranges(node);
  if (!ranges) return {};
  Ints strides = row_major_strides(data.shape());
  int64_t offset = 0;
  for (const SliceRange& range : *ranges) {
    const auto [first, count] = resolve(range, data.shape()[range.axis]);
    if (!first.is_constant() || !count.is_constant()) return {};
    if (count != 0) offset += first.value() * strides[range.axis];
    if (count.value() > 1) strides[range.axis] *= range.step;
  }
  return {strided(data, shape, strides, offset)};
}

Tensors split(const Node& node, const Tensor& data) {
  const int64_t axis = normalize_axis(node.attributes.integer("axis", 0), data.rank());
  const Ints strides = row_major_strides(data.shape());
  Tensors parts;
  int64_t first = 0;
  for (const Value* output : node.outputs()) {
    parts.push_back(strided(data, *output->type.fixed_shape(), strides, first * strides[axis]));
    first += output->dim(axis).value();
  }
  return parts;
}

Tensors tile(const Tensor& data, const Ints& shape) {
  const Ints source_strides = row_major_strides(data.shape());
  Ints doubled;
  Ints strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = data.shape()[axis];
    doubled.insert(doubled.end(), {size == 0 ? 0 : shape[axis] / size, size});
    strides.insert(strides.end(), {0, source_strides[axis]});
  }
  return {strided(data, doubled, strides).reshaped(shape)};
}

Tensors gather(const Node& node, const Tensor& data, const Ints& shape) {
  auto indices = constant_ints(node.input(1));
  if (!indices) return {};
  const int64_t axis = normalize_axis(node.attributes.integer("axis", 0), data.rank());
  const int64_t size = data.shape()[axis];
  for (int64_t& index : *indices) {
    if (index < -size || index >= size) return {};
    if (index < 0) index += size;
  }
  const std::array operands = {data, Tensor::list(*indices)};
  return {Tensor::computed(data.dtype(), shape, operands, [data, picks = operands[1], axis, size](char* out) {
    const auto [slab, repeats] = slab_and_repeats(data, axis);
    const Bytes in = data.bytes();
    const Ints rows = picks.ints();
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
      for (const int64_t row : rows) out = std::copy_n(in.data() + (((repeat * size) + row) * slab), slab, out);
    }
  })};
}

}  // namespace

Tensor concatenated(const Tensors& parts, int64_t axis) {
  Ints shape = parts.at(0).shape();
  shape[axis] = 0;
  for (const Tensor& part : parts) {
    require(part.dtype() == parts[0].dtype(), "{} and {} can't be joined", parts[0].dtype(), part.dtype());
    shape[axis] += part.shape()[axis];
  }
  return Tensor::computed(parts[0].dtype(), shape, parts, [parts, axis, total = shape[axis]](char* out) {
    const auto [slab, repeats] = slab_and_repeats(parts[0], axis);
    for (const Tensor& part : parts) {
      const Bytes in = part.bytes();
      const int64_t run = part.shape()[axis] * slab;
      for (int64_t i = 0; i < repeats; ++i) std::copy_n(in.data() + (i * run), run, out + (i * total * slab));
      out += run;
    }
  });
}

size_t moved_operand_count(const Node& node) {
  constexpr auto kMovers =
      std::to_array<std::string_view>({"Expand", "Gather", "Identity", "Slice", "Split", "Tile", "Transpose"});
  if (node.is("Concat")) return node.inputs().size();
  return is_reshaping(node) || (node.is_standard() && std::ranges::contains(kMovers, node.op)) ? 1 : 0;
}

Tensors move_data(const Node& node, const Tensors& data) {
  const auto is_fixed = [](const Value* output) { return output->type.fixed_shape().has_value(); };
  if (data.empty() || !std::ranges::all_of(node.outputs(), is_fixed)) return {};
  const Tensor& first = data[0];
  const Ints shape = *node.output()->type.fixed_shape();
  if (is_reshaping(node) || node.op == "Identity") return {first.reshaped(shape)};
  if (bit_width(first.dtype()) < 8) return {};
  if (node.op == "Transpose") return {transposed(first, *permutation_of(node))};
  if (node.op == "Expand") return {broadcast_to(first, shape)};
  if (node.op == "Concat") return {concatenated(data, normalize_axis(node.attributes.integer("axis"), first.rank()))};
  if (node.op == "Slice") return slice(node, first, shape);
  if (node.op == "Split") return split(node, first);
  if (node.op == "Tile") return tile(first, shape);
  return gather(node, first, shape);
}

}  // namespace netgraft
