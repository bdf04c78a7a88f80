#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "platform/bytes.hpp"

namespace netgraft {

using Path = std::filesystem::path;

/// A part of a memory-mapped file, or of a buffer that stands in for one. Copies share the mapping.
class FileRange {
 public:
  FileRange() = default;
  /// Maps a whole file. An error gives the cause alone; callers name the file.
  static FileRange open(const Path& path);
  static FileRange of(std::string content);

  size_t size() const { return view_.size(); }
  /// Throws if the part is not inside this range.
  FileRange part(uint64_t offset, uint64_t size) const;
  /// The content, whose pages leave memory again when the last copy of the result is dropped.
  Bytes read() const;
  /// For a walk over headers in what read() gave. Reading one byte may map megabytes around it, which adds up over
  /// a file. The pages around a place that is noted leave memory a few places later.
  void note_visit(const char* place) const;

 private:
  std::string_view view_;
  std::shared_ptr<const void> owner_;
  /// The whole file. Empty for a buffer.
  std::string_view mapping_;
};

/// Throws if a file that is mapped now has been changed since it was opened.
void require_unchanged_sources();
/// Reading past the new end of a mapped file that has shrunk raises a signal, after which nothing can go on. This makes
/// it call `report` and exit with status 1. It affects the whole process, so only a main() calls it.
void on_shrunken_source(void (*report)(const std::string& message));

}  // namespace netgraft
