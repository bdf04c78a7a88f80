#pragma once

#include <string>
#include <vector>

#include "platform/file_range.hpp"

namespace netgraft {

/// One end of a socket, on which the other side answers each line with a line.
class LineChannel {
 public:
  /// It doesn't own the descriptor.
  explicit LineChannel(int socket) : socket_(socket) {}
  /// Empty if the other side has gone.
  std::string ask(const std::string& line) const;

 private:
  int socket_;
};

/// A program from the PATH, started with no shell, that answers each line of its input with a line.
class ChildProcess {
 public:
  /// Its standard error goes to `log`.
  ChildProcess(const std::vector<std::string>& command, const Path& log);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  /// Ends its input, and waits for it.
  ~ChildProcess();

  /// Throws if it ends instead.
  std::string ask(const std::string& line);

 private:
  std::string name_;
  int socket_ = -1;
  int process_ = 0;
};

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
