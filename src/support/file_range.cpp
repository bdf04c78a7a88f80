#include "support/file_range.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "support/error.hpp"

namespace netgraft {
namespace {

/// Below this, the system call costs more than the pages are worth.
constexpr size_t kSmallestRelease = size_t{16} << 10;

void release_pages(std::string_view range) {
  static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(range.data()) % page;
  madvise(const_cast<char*>(range.data()) - lead, range.size() + lead, MADV_DONTNEED);
}

}  // namespace

FileRange FileRange::open(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot be opened: {}", std::generic_category().message(errno));
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* address = regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int cause = errno;
  close(descriptor);
  require(regular, "is not a regular file");
  if (address == MAP_FAILED) fail("cannot be mapped: {}", std::generic_category().message(cause));

  FileRange range;
  if (address == nullptr) return range;
  range.view_ = {static_cast<const char*>(address), size};
  range.owner_ = std::shared_ptr<void>(address, [size](void* mapping) { munmap(mapping, size); });
  range.mapped_ = true;
  return range;
}

FileRange FileRange::of(std::string content) {
  Bytes bytes = Bytes::owning(std::move(content));
  FileRange range;
  range.view_ = bytes.view;
  range.owner_ = std::move(bytes.owner);
  return range;
}

FileRange FileRange::part(uint64_t offset, uint64_t size) const {
  require(offset <= view_.size() && size <= view_.size() - offset,
          "the file is truncated: it has {} bytes, but {} are needed at offset {}", view_.size(), size, offset);
  FileRange range = *this;
  range.view_ = view_.substr(offset, size);
  return range;
}

Bytes FileRange::read() const {
  if (!mapped_ || size() < kSmallestRelease) return {.view = view_, .owner = owner_};
  const auto release = [mapping = owner_, view = view_](const void*) { release_pages(view); };
  return {.view = view_, .owner = std::shared_ptr<const void>(view_.data(), release)};
}

}  // namespace netgraft
