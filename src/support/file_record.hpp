// A result that is a folder lists its files, with their checksums, in a comment at the end of its script. That tells a
// later run which files it may replace, even in a copy of the folder, and which ones the user has changed since.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/file_range.hpp"

namespace netgraft {

/// The share of `bytes`, which lie at `offset`, in a file's checksum. Shares are added, in any order.
uint64_t checksum_of(std::string_view bytes, uint64_t offset = 0);
uint64_t checksum_of_file(const Path& file);

struct RecordedFile {
  /// Within the folder.
  Path name;
  uint64_t size = 0;
  uint64_t checksum = 0;
};

/// `script`, whose name in the folder is `name`, with the list of `files` and of itself after it.
std::string with_file_record(std::string script, const Path& name, const std::vector<RecordedFile>& files);

/// The files that the script `folder / name` lists and that are unchanged.
std::vector<Path> recorded_files(const Path& folder, const Path& name);
/// Tells the OutputTransaction that those may be replaced, and returns them.
std::vector<Path> own_recorded_files(const Path& folder, const Path& name);

}  // namespace netgraft
