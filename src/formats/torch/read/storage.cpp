#include "formats/torch/read/storage.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "analysis/kernels/kernels.hpp"
#include "builder/builder.hpp"
#include "ir/model.hpp"
#include "platform/error.hpp"

namespace netgraft::torch {
namespace {

struct ElementType {
  int64_t code;
  DType dtype;
  std::string_view storage;
};

constexpr auto kElementTypes = std::to_array<ElementType>({
    {0, DType::UInt8, "ByteStorage"},
    {1, DType::Int8, "CharStorage"},
    {2, DType::Int16, "ShortStorage"},
    {3, DType::Int32, "IntStorage"},
    {4, DType::Int64, "LongStorage"},
    {5, DType::Float16, "HalfStorage"},
    {6, DType::Float32, "FloatStorage"},
    {7, DType::Float64, "DoubleStorage"},
    {9, DType::Complex64, "ComplexFloatStorage"},
    {10, DType::Complex128, "ComplexDoubleStorage"},
    {11, DType::Bool, "BoolStorage"},
    {15, DType::BFloat16, "BFloat16Storage"},
    {27, DType::UInt16, "UInt16Storage"},
});

/// How many elements lie from the first to the last, both included.
int64_t extent_of(const Placement& placement) {
  require(placement.sizes.size() == placement.strides.size(), "a tensor's sizes and strides differ in number");
  if (element_count(placement.sizes) == 0) return 0;
  int64_t extent = 1;
  for (size_t axis = 0; axis < placement.sizes.size(); ++axis) {
    const int64_t reach = element_count(Ints{placement.sizes[axis] - 1, placement.strides[axis]});
    require(reach <= INT64_MAX - extent, "a tensor's strides are too large");
    extent += reach;
  }
  return extent;
}

bool overlap(const Placement& a, const Placement& b) {
  return a.dtype != b.dtype || (a.offset < b.offset + extent_of(b) && b.offset < a.offset + extent_of(a));
}

}  // namespace

DType dtype_from_code(int64_t code) {
  const auto* found = std::ranges::find(kElementTypes, code, &ElementType::code);
  require(found != kElementTypes.end(), "PyTorch's element type number {} is not supported", code);
  return found->dtype;
}

int64_t code_of(DType dtype) {
  const auto* found = std::ranges::find(kElementTypes, dtype, &ElementType::dtype);
  require(found != kElementTypes.end(), "tensors of type {} are not supported in a PyTorch program", dtype);
  return found->code;
}

std::optional<DType> dtype_of_storage(std::string_view class_name) {
  if (class_name == "QInt8Storage") return DType::Int8;
  if (class_name == "QUInt8Storage") return DType::UInt8;
  if (class_name == "QInt32Storage") return DType::Int32;
  const auto* found = std::ranges::find(kElementTypes, class_name, &ElementType::storage);
  return found != kElementTypes.end() ? std::optional(found->dtype) : std::nullopt;
}

Layout layout_of(const Ints& sizes, const Ints& strides) {
  if (element_count(sizes) == 0) return Layout::Contiguous;
  for (const auto& [size, stride, dense] : std::views::zip(sizes, strides, row_major_strides(sizes))) {
    if (size != 1 && stride != dense) return Layout::NotContiguous;
  }
  return Layout::Contiguous;
}

std::optional<Folder> Folder::holding(const ZipArchive& archive, std::string_view landmark) {
  if (archive.has(landmark)) return Folder(archive, "");
  for (const std::string& name : archive.names()) {
    const size_t start = name.find('/') + 1;
    if (std::string_view(name).substr(start) == landmark) return Folder(archive, name.substr(0, start));
  }
  return std::nullopt;
}

bool Folder::has(std::string_view name) const {
  return archive_ ? archive_->has(root_ + std::string(name)) : entries_.contains(std::string(name));
}

FileRange Folder::entry(std::string_view name) const {
  if (archive_) return archive_->entry(root_ + std::string(name));
  require(has(name), "it lacks the entry '{}'", name);
  return entries_.at(std::string(name));
}

Strings Folder::names() const {
  if (!archive_) return entries_ | std::views::keys | std::ranges::to<Strings>();
  Strings names;
  for (const std::string& name : archive_->names()) {
    if (name.starts_with(root_)) names.push_back(name.substr(root_.size()));
  }
  return names;
}

Storages::Storages(Folder folder, Heap& heap, Graph& graph) : folder_(std::move(folder)), heap_(heap), graph_(graph) {
  require(!folder_.has("byteorder") || !folder_.text("byteorder").starts_with("big"),
          "it was saved on a big-endian machine; load it in PyTorch on this one and save it again");
}

Datum Storages::tensor(const Placement& placement) {
  types[placement.entry] = placement.dtype;
  if (placement.dtype != DType::Complex64 && placement.dtype != DType::Complex128) return real_tensor(placement);
  Placement part = placement;
  part.is_conjugated = false;
  part.dtype = placement.dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
  for (int64_t& stride : part.strides) stride = element_count(Ints{stride, 2});
  part.offset = element_count(Ints{part.offset, 2});
  const Datum real = real_tensor(part);
  ++part.offset;
  part.is_negated = placement.is_negated != placement.is_conjugated;
  return heap_.compound(Kind::Complex, {real, real_tensor(part)});
}

Datum Storages::real_tensor(const Placement& placement) {
  if (skips_content) {
    return {
        .kind = Kind::Tensor,
        .cell = heap_.make({.value = graph_.add_opaque_constant("", {placement.dtype, to_shape(placement.sizes)})})};
  }
  if (const auto tied = tensors_.find(placement); tied != tensors_.end()) return tied->second;
  const int64_t extent = extent_of(placement);
  if (!entries_.contains(placement.entry)) entries_.emplace(placement.entry, folder_.entry(placement.entry));
  const FileRange range =
      in_context([&] { return fmt::format("the storage '{}' is too small for its tensor", placement.entry); },
                 [&] {
                   return entries_.at(placement.entry)
                       .part(extent == 0 ? 0 : byte_size(placement.dtype, Ints{placement.offset}),
                             byte_size(placement.dtype, Ints{extent}));
                 });
  const Layout layout = layout_of(placement.sizes, placement.strides);
  const bool is_dense = layout == Layout::Contiguous;
  const Tensor window = Tensor::from_file(placement.dtype, is_dense ? placement.sizes : Ints{extent}, range);
  Value* value = graph_.add_constant(is_dense ? window : strided(window, placement.sizes, placement.strides));
  if (placement.is_negated) value = Builder(graph_, kLoweringOpset).op("Neg", {value});
  Cell* cell = heap_.make({.value = value});
  cell->layout = layout;
  for (auto other = tensors_.lower_bound({placement.entry});
       other != tensors_.end() && other->first.entry == placement.entry; ++other) {
    heap_.spend(1);
    if (overlap(placement, other->first)) Heap::relate(cell, other->second.cell);
  }
  // Empty tensors may share a storage without being the same.
  if (extent == 0) return {.kind = Kind::Tensor, .cell = cell};
  return tensors_[placement] = {.kind = Kind::Tensor, .cell = cell};
}

}  // namespace netgraft::torch
