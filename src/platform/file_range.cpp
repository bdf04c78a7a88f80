#include "platform/file_range.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <deque>
#include <list>
#include <mutex>
#include <system_error>

#include "platform/error.hpp"
#include "platform/input_files.hpp"

namespace netgraft {
namespace {

/// The most that Linux maps for one fault: the page cache's largest unit.
constexpr size_t kWindow = size_t{2} << 20;
/// Smaller parts are used at once, so nothing waits for their release.
constexpr size_t kLargestGlance = size_t{16} << 10;

struct Mapping {
  std::string_view content;
  std::string path;
  struct stat status;
};

std::mutex mappings_mutex;
std::list<Mapping> mappings;
/// The windows that were read last. They stay mapped, since the next read is often close by.
std::deque<std::string_view> recent_windows;

std::pair<int64_t, int64_t> change_time(const struct stat& status) {
#ifdef __APPLE__
  return {status.st_mtimespec.tv_sec, status.st_mtimespec.tv_nsec};
#else
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
#endif
}

void release_pages(std::string_view range) { madvise(const_cast<char*>(range.data()), range.size(), MADV_DONTNEED); }

bool lies_in(std::string_view range, const void* place) {
  return reinterpret_cast<uintptr_t>(place) - reinterpret_cast<uintptr_t>(range.data()) < range.size();
}

void release_later(std::string_view mapping, const char* place) {
  constexpr size_t kMostWindows = 4;
  const std::scoped_lock lock(mappings_mutex);
  const auto holds_place = [&](std::string_view window) { return lies_in(window, place); };
  if (!lies_in(mapping, place) || std::ranges::any_of(recent_windows, holds_place)) return;
  recent_windows.push_back(mapping.substr((place - mapping.data()) / kWindow * kWindow, kWindow));
  if (recent_windows.size() <= kMostWindows) return;
  release_pages(recent_windows.front());
  recent_windows.pop_front();
}

void release(std::string_view mapping, std::string_view part) {
  const size_t start = part.data() - mapping.data();
  const size_t first_whole = (start + kWindow - 1) / kWindow * kWindow;
  const size_t end_of_whole = (start + part.size()) / kWindow * kWindow;
  if (first_whole < end_of_whole) release_pages(mapping.substr(first_whole, end_of_whole - first_whole));
  release_later(mapping, &part.front());
  release_later(mapping, &part.back());
}

std::shared_ptr<void> registered(void* address, const Path& path, const struct stat& status) {
  const std::scoped_lock lock(mappings_mutex);
  const auto entry = mappings.insert(
      mappings.end(),
      {{static_cast<const char*>(address), static_cast<size_t>(status.st_size)}, path.string(), status});
  return {address, [entry](void* start) {
            const std::scoped_lock closing(mappings_mutex);
            std::erase_if(recent_windows,
                          [&](std::string_view window) { return lies_in(entry->content, window.data()); });
            munmap(start, entry->content.size());
            mappings.erase(entry);
          }};
}

std::string change_of(const Mapping& mapping) {
  return fmt::format("{} shrank or changed while it was being read; try again once nothing writes to it", mapping.path);
}

}  // namespace

FileRange FileRange::open(const Path& path) {
  note_input({path});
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
  range.owner_ = registered(address, path, status);
  range.mapping_ = range.view_;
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
  if (mapping_.empty() || view_.empty()) return {.view = view_, .owner = owner_};
  if (size() > kLargestGlance) {
    const auto on_drop = [range = *this](const void*) { release(range.mapping_, range.view_); };
    return {.view = view_, .owner = std::shared_ptr<const void>(view_.data(), on_drop)};
  }
  release(mapping_, view_);
  return {.view = view_, .owner = owner_};
}

void FileRange::note_visit(const char* place) const { release_later(mapping_, place); }

void require_unchanged_sources() {
  const std::scoped_lock lock(mappings_mutex);
  for (const Mapping& mapping : mappings) {
    const struct stat& before = mapping.status;
    struct stat now{};
    // A file that was replaced or removed stays whole for those who have it open.
    if (stat(mapping.path.c_str(), &now) != 0 || now.st_ino != before.st_ino || now.st_dev != before.st_dev) continue;
    if (now.st_size != before.st_size || change_time(now) != change_time(before)) throw Error(change_of(mapping));
  }
}

void on_shrunken_source(void (*report)(const std::string&)) {
  static const auto reporter = report;
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  // The fault comes from a plain read of a mapping, so its thread holds no lock. Other threads that fault wait here.
  action.sa_sigaction = [](int number, siginfo_t* fault, void*) {
    const std::scoped_lock lock(mappings_mutex);
    for (const Mapping& mapping : mappings) {
      if (!lies_in(mapping.content, fault->si_addr)) continue;
      reporter(change_of(mapping));
      std::fflush(nullptr);
      _exit(1);
    }
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace netgraft
