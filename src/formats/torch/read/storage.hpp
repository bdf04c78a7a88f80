// Element types by PyTorch's numbers, and tensors as windows on saved storages.
#pragma once

#include <map>
#include <optional>

#include "formats/torch/read/datum.hpp"
#include "support/zip.hpp"

namespace netgraft::torch {

/// The numbers of c10::ScalarType, which TorchScript prints.
DType dtype_from_code(int64_t code);
int64_t code_of(DType dtype);
/// For "FloatStorage" and the like.
std::optional<DType> dtype_of_storage(std::string_view class_name);
Layout layout_of(const Ints& sizes, const Ints& strides);

/// The entries below one folder of an archive. PyTorch names its root folder after the file.
class Folder {
 public:
  /// The folder that holds `landmark`, at the top or one level down.
  static std::optional<Folder> holding(const ZipArchive& archive, std::string_view landmark);
  /// For a file that is no archive.
  explicit Folder(std::map<std::string, FileRange> entries) : entries_(std::move(entries)) {}

  bool has(std::string_view name) const;
  FileRange entry(std::string_view name) const;
  std::string text(std::string_view name) const { return std::string(entry(name).read().view); }
  Strings names() const;

 private:
  Folder(ZipArchive archive, std::string root) : archive_(std::move(archive)), root_(std::move(root)) {}
  std::optional<ZipArchive> archive_;
  std::string root_;
  std::map<std::string, FileRange> entries_;
};

/// Offset and strides count elements.
struct Placement {
  std::string entry;
  DType dtype;
  Ints sizes;
  Ints strides;
  int64_t offset = 0;
  /// PyTorch conjugates and negates lazily, so a tensor may be saved as its storage and these two bits.
  bool is_conjugated = false;
  bool is_negated = false;
  auto operator<=>(const Placement&) const = default;
};

/// Makes constants of `graph`. Tied weights are one tensor, and other windows on one storage are aliases.
class Storages {
 public:
  Storages(Folder folder, Heap& heap, Graph& graph);
  const Folder& folder() const { return folder_; }
  Heap& heap() const { return heap_; }
  Datum tensor(const Placement& placement);

  /// Whether tensors get their types alone. The example inputs of a trace are saved without their elements.
  bool skips_content = false;
  /// Of the entries that tensors have named.
  std::map<std::string, DType> types;

 private:
  Datum real_tensor(const Placement& placement);

  Folder folder_;
  Heap& heap_;
  Graph& graph_;
  std::map<Placement, Datum> tensors_;
  std::map<std::string, FileRange> entries_;
};

}  // namespace netgraft::torch
