#include "support/output_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "support/error.hpp"

namespace netgraft {

OutputFile::OutputFile(Path path) : path_(std::move(path)) {
  std::error_code cause;
  if (std::filesystem::is_directory(path_, cause)) fail_with(EISDIR);
  // Renaming would replace a device or a pipe instead of writing to it.
  require(!std::filesystem::is_other(path_, cause), "cannot write {}: it is not a regular file", path_.string());
  if (path_.has_parent_path()) {
    std::filesystem::create_directories(path_.parent_path(), cause);
    if (cause) fail_with(cause.value());
  }
  static std::atomic<int> serial = 0;
  while (descriptor_ < 0) {
    temporary_ = path_.parent_path() / fmt::format(".netgraft-{}-{}.partial", getpid(), serial++);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) fail_with(errno);
  }
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::reserve(uint64_t size) {
#ifdef __linux__
  if (size > 0 && fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) != 0 && errno == ENOSPC) fail_with(errno);
#endif
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail_with(errno);
}

void OutputFile::write_at(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_with(errno);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void OutputFile::close() {
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0) fail_with(errno);
}

void OutputFile::commit() {
  close();
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_with(errno);
  temporary_.clear();
}

void OutputFile::fail_with(int cause) const {
  fail("cannot write {}: {}", path_.string(), std::generic_category().message(cause));
}

void write_file(const Path& path, std::string_view content) {
  OutputFile file(path);
  file.write_at(0, content);
  file.commit();
}

}  // namespace netgraft
