#include "formats/tflite/read/sparse.hpp"

#include "analysis/kernels/kernels.hpp"
#include "support/limits.hpp"

namespace netgraft::tflite {
namespace {

Ints indices_in(fb::Indices type, const void* table) {
  require(table != nullptr, "a compressed axis lacks its indices");
  if (type == fb::Indices::Int32Indices) return ints_of(static_cast<const fb::Int32Indices*>(table)->values());
  if (type == fb::Indices::UInt16Indices) return ints_of(static_cast<const fb::UInt16Indices*>(table)->values());
  require(type == fb::Indices::UInt8Indices, "its indices have an unknown type");
  return ints_of(static_cast<const fb::UInt8Indices*>(table)->values());
}

struct SparseAxis {
  int64_t size;
  /// In the dense tensor.
  int64_t stride;
};

/// The axes of the tensor, counted in blocks, and after them those within a block.
std::vector<SparseAxis> blocked_axes(const fb::Sparsity& sparsity, const Ints& shape, const Ints& order) {
  const Ints strides = row_major_strides(shape);
  std::vector<SparseAxis> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) axes.push_back({shape[axis], strides[axis]});
  for (const int64_t blocked : ints_of(sparsity.block_map())) {
    const int64_t level = std::ranges::find(order, std::ssize(axes)) - order.begin();
    const int64_t block = item_at(sparsity.levels(), level, "the sparse level")->dense_size();
    require(blocked >= 0 && blocked < std::ssize(shape) && block > 0 && axes[blocked].size % block == 0,
            "its blocks don't fit its shape");
    axes.push_back({block, axes[blocked].stride});
    axes[blocked] = {axes[blocked].size / block, axes[blocked].stride * block};
  }
  require(std::ranges::is_permutation(order, axis_range(0, std::ssize(axes))),
          "its traversal order doesn't have each axis once");
  return axes;
}

}  // namespace

Tensor densified(const fb::Sparsity& sparsity, DType dtype, const Ints& shape, const FileRange& values) {
  require(is_arithmetic(dtype), "a sparse tensor of type {} is not supported", dtype);
  require_modest_growth(values.size(), byte_size(dtype, shape));
  const Ints order = ints_of(sparsity.traversal_order());
  require_rank(std::ssize(order));
  const std::vector<SparseAxis> axes = blocked_axes(sparsity, shape, order);
  const size_t width = bit_width(dtype) / 8;

  // Each level gives each place of the one before its children.
  Ints places{0};
  for (size_t depth = 0; depth < order.size(); ++depth) {
    const fb::SparseLevel& level = *item_at(sparsity.levels(), static_cast<int64_t>(depth), "the sparse level");
    const auto [size, stride] = axes[order[depth]];
    const Ints segments = level.is_compressed() ? indices_in(level.segments_type(), level.segments()) : Ints();
    const Ints indices = level.is_compressed() ? indices_in(level.indices_type(), level.indices()) : Ints();
    require(!level.is_compressed() || (segments.size() > places.size() && std::ranges::is_sorted(segments) &&
                                       segments[0] >= 0 && segments.back() <= std::ssize(indices)),
            "the segments of its sparse level {} are out of range", depth);
    require(level.is_compressed() || element_count(Ints{std::ssize(places), size}) <=
                                         std::max<int64_t>(1 << 22, static_cast<int64_t>(values.size())),
            "its sparse level {} has more places than it has values", depth);
    Ints children;
    for (size_t parent = 0; parent < places.size(); ++parent) {
      for (const int64_t entry :
           level.is_compressed() ? axis_range(segments[parent], segments[parent + 1]) : axis_range(0, size)) {
        const int64_t index = level.is_compressed() ? indices[entry] : entry;
        require(index >= 0 && index < size, "a sparse index is out of range");
        children.push_back(places[parent] + (index * stride));
      }
    }
    places = std::move(children);
  }
  const Bytes kept = values.part(0, places.size() * width).read();
  std::string dense(byte_size(dtype, shape), 0);
  for (size_t i = 0; i < places.size(); ++i) kept.view.copy(&dense[places[i] * width], width, i * width);
  return Tensor::owning(dtype, shape, std::move(dense));
}

}  // namespace netgraft::tflite
