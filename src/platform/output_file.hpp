#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "platform/staging.hpp"

namespace netgraft {

/// A file that is being written. Whatever has its name is untouched until the OutputTransaction commits. A scratch
/// file, or one outside any transaction, gets its name as soon as it is committed itself.
class OutputFile {
 public:
  /// Throws if the transaction forbids the path. Creates the parent folders too. It gets the permissions of the file
  /// that it replaces, or else those of `relative`, if that exists.
  explicit OutputFile(const Path& path, const Path& relative = {});
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Sets the final size, so that a full disk shows early and parts can be written in any order.
  void reserve(uint64_t size);
  /// May be called from several threads at once.
  void write_at(uint64_t offset, std::string_view bytes);
  /// Ends the writing early, to free the descriptor.
  void close();
  void commit();

  /// Commits the files of one result in this order, and removes the `stale` ones of an earlier result. All are below
  /// `root`. Whenever the process dies, the names lead either to all the old files or to all the new ones.
  static void commit_together(const Path& root, std::span<OutputFile* const> files, std::span<const Path> stale = {});

 private:
  StagedFile file_;
  int descriptor_ = -1;
};

void write_file(const Path& path, std::string_view content);

}  // namespace netgraft
