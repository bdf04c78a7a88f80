#include "platform/destination.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <fstream>

#include "platform/confined.hpp"
#include "platform/error.hpp"
#include "platform/scratch.hpp"
#include "platform/swap.hpp"

namespace netgraft {
namespace {

namespace fs = std::filesystem;

/// What was descriptor 1 when the process started.
int standard_output = STDOUT_FILENO;

bool lists_own_descriptors(const Path& folder) {
  return folder == "/dev/fd" || (folder.filename() == "fd" && folder == resolved("/proc/self/fd"));
}

/// Returns the cause of a failure, or 0.
int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd wanted{.fd = descriptor, .events = POLLOUT};
      poll(&wanted, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

int copy_to(int descriptor, const Path& file) {
  std::ifstream source(file, std::ios::binary);
  std::string piece(size_t{1} << 20, '\0');
  while (source.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    if (const int cause = write_all(descriptor, std::string_view(piece).substr(0, source.gcount()))) return cause;
  }
  return source.eof() ? 0 : EIO;
}

/// Negative unless the name is a number.
int descriptor_named(std::string_view name) {
  int number = -1;
  return std::from_chars(name.begin(), name.end(), number).ptr == name.end() ? number : -1;
}

}  // namespace

Destination::Destination(const Path& path) : name(path), place(path) {
  constexpr int kMostLinks = 40;
  if (path.empty()) throw UsageError("the path of an output can't be empty");
  std::error_code ignored;
  // weakly_canonical() would stop at a link whose target is still to be made.
  for (int links = 0;; ++links) {
    if (links == kMostLinks) fail_with(ELOOP);
    place = resolved(place.parent_path()) / place.filename();
    if (lists_own_descriptors(place.parent_path())) {
      descriptor = descriptor_named(place.filename().string());
      if (descriptor == STDOUT_FILENO) descriptor = standard_output;
      is_stream = true;
      return;
    }
    if (!fs::is_symlink(place, ignored) || is_being_switched(place)) break;
    place = place.parent_path() / fs::read_symlink(place);
  }
  place = place.lexically_normal();
  is_stream = fs::is_other(name, ignored) || fs::is_other(place, ignored);
}

Path Destination::scratch_parent() const { return is_stream ? temporary_folder() : place.parent_path(); }

bool Destination::is_protected() const {
  return !is_stream && access(place.c_str(), W_OK) != 0 && errno == EACCES && access(place.c_str(), F_OK) == 0;
}

void Destination::send(const Path& file) const {
  const int stream = descriptor >= 0 ? dup(descriptor) : open(name.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC);
  if (stream < 0) fail_with(errno);
  // A reader that has gone is an error like any other.
  struct sigaction ignoring{};
  struct sigaction before{};
  ignoring.sa_handler = SIG_IGN;
  sigaction(SIGPIPE, &ignoring, &before);
  const int cause = copy_to(stream, file);
  sigaction(SIGPIPE, &before, nullptr);
  close(stream);
  if (cause != 0) fail_with(cause);
}

void Destination::fail_with(int cause) const {
  fail("cannot write {}: {}", name.string(), std::generic_category().message(cause));
}

std::string identity_of(const Path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return resolved(path).string();
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

void reserve_standard_output_for(const Path& path) {
  struct stat named{};
  struct stat printed{};
  if (standard_output != STDOUT_FILENO || !Destination(path).is_stream) return;
  if (stat(path.c_str(), &named) != 0 || fstat(STDOUT_FILENO, &printed) != 0) return;
  if (named.st_dev != printed.st_dev || named.st_ino != printed.st_ino || S_ISCHR(named.st_mode)) return;
  standard_output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

}  // namespace netgraft
