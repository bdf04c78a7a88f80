#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "platform/file_range.hpp"

namespace netgraft {

/// Reads a zip archive in place: an entry that is stored uncompressed is a part of the mapped file.
class ZipArchive {
 public:
  static bool starts_one(std::string_view content) { return content.starts_with("PK\x03\x04"); }
  /// Throws if the archive is damaged.
  explicit ZipArchive(FileRange file);

  /// Sorted, without folders.
  std::vector<std::string> names() const;
  bool has(std::string_view name) const { return indices_.contains(name); }
  /// Throws if the entry is missing or damaged.
  FileRange entry(std::string_view name) const;

 private:
  struct Reader;
  std::shared_ptr<Reader> reader_;
  std::map<std::string, unsigned, std::less<>> indices_;
};

/// An archive of all files in `folder`, uncompressed.
void write_zip(const Path& archive, const Path& folder);

}  // namespace netgraft
