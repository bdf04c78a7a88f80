#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "ir/tensor.hpp"
#include "platform/file_range.hpp"

namespace netgraft::keras {

/// Reads an HDF5 file in place, through a library that is loaded on first use. Nothing outside the file is followed.
///
/// A path has no slash at either end, and the root's is empty. Backslashes in names, which Keras writes on Windows,
/// count as slashes.
class Hdf5File {
 public:
  static bool starts_one(std::string_view content) { return content.starts_with("\x89HDF\r\n\x1a\n"); }
  /// Throws if the file is damaged.
  explicit Hdf5File(FileRange file);

  /// The paths of all that is below `group`, at any depth, sorted.
  Strings paths_below(const std::string& group) const;
  bool is_dataset(const std::string& path) const;
  /// An attribute that holds one string or a list. Empty if there is none.
  Strings texts(const std::string& path, const std::string& attribute) const;
  /// Contiguous content stays in the file. Any other is decoded when it is read.
  Tensor dataset(const std::string& path) const;

 private:
  struct Image;
  struct Object {
    std::string stored_path;
    bool is_dataset = false;
  };

  void list(const std::string& path, int depth);

  std::shared_ptr<Image> image_;
  std::map<std::string, Object> objects_;
};

}  // namespace netgraft::keras
