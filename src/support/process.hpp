#pragma once

#include <string>
#include <vector>

#include "support/file_range.hpp"

namespace netgraft {

/// Runs a program from the PATH, with no shell, and returns its standard output. Throws unless it exits with 0.
std::string output_of(const std::vector<std::string>& command);

/// A new hidden folder, which goes away with all that is in it.
class ScratchFolder {
 public:
  explicit ScratchFolder(const Path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace netgraft
