#pragma once

#include <string>

#include "platform/file_range.hpp"

namespace netgraft {

/// Where the bytes go that are written to a name.
struct Destination {
  /// As the user spelled it.
  Path name;
  /// Absolute, with all links followed. Nothing need be there.
  Path place;
  /// A device, a pipe or an open descriptor, which is written to and never replaced.
  bool is_stream = false;
  /// For a name such as /dev/stdout. Otherwise negative.
  int descriptor = -1;

  explicit Destination(const Path& path);

  /// Where files on the way to it belong: on its own file system, so that they can be renamed.
  Path scratch_parent() const;
  /// Whether a file is there that the user may not write. A rename would replace it all the same.
  bool is_protected() const;
  /// Copies a file to a stream.
  void send(const Path& file) const;
  [[noreturn]] void fail_with(int cause) const;
};

/// Equal for all the names of one file, hard links among them. For a missing file, its place stands in.
std::string identity_of(const Path& path);

/// If `path` is this process's standard output, what is printed from now on goes to standard error, and only what is
/// written to `path` arrives there. Only a main program calls it.
void reserve_standard_output_for(const Path& path);

}  // namespace netgraft
