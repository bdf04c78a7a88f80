#include "platform/scratch.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <map>
#include <ranges>

#include "platform/error.hpp"
#include "platform/signals.hpp"
#include "platform/swap.hpp"

namespace netgraft {
namespace {

/// The Python package names its folders in the same way.
constexpr std::string_view kPrefix = ".netgraft-scratch-";

/// Each with the descriptor that holds its lock.
std::map<Path, int> live_folders;

std::string prefix_of_this_host() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{}{}-", kPrefix, host.data());
}

int open_folder(const Path& folder) { return open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC); }

void remove_with_content(const Path& folder) {
  std::error_code failure;
  finish_switch(folder, failure);
  // Otherwise a result still leads into it.
  if (!failure) std::filesystem::remove_all(folder, failure);
}

void remove_if_abandoned(const Path& folder) {
  constexpr time_t kWeek = time_t{7} * 24 * 3600;
  const int descriptor = open_folder(folder);
  if (descriptor < 0) return;
  struct stat status{};
  const bool is_ours = fstat(descriptor, &status) == 0 && status.st_uid == geteuid();
  // On a network file system, the lock of another host may not show.
  const bool lock_tells = folder.filename().string().starts_with(prefix_of_this_host());
  const bool is_old = std::time(nullptr) - status.st_mtime > kWeek;
  if (is_ours && (lock_tells || is_old) && flock(descriptor, LOCK_EX | LOCK_NB) == 0) remove_with_content(folder);
  close(descriptor);
}

}  // namespace

Path make_scratch_folder(const Path& parent) {
  const auto lock = defer_signals();
  std::error_code cause;
  if (!parent.empty()) std::filesystem::create_directories(parent, cause);
  while (!cause) {
    std::string name = parent / (prefix_of_this_host() + "XXXXXX");
    const bool is_made = mkdtemp(name.data()) != nullptr;
    const int descriptor = is_made ? open_folder(name) : -1;
    // Until it is locked, another run may take it for abandoned and remove it.
    if (descriptor < 0 && is_made && errno == ENOENT) continue;
    if (descriptor < 0) {
      cause.assign(errno, std::generic_category());
      break;
    }
    flock(descriptor, LOCK_EX);
    if (access(name.c_str(), F_OK) == 0) return live_folders.emplace(name, descriptor).first->first;
    close(descriptor);
  }
  fail("cannot write in '{}': {}", parent.empty() ? "." : parent.string(), cause.message());
}

void remove_scratch_folder(const Path& folder) {
  const auto lock = defer_signals();
  const auto entry = live_folders.extract(folder);
  if (entry.empty()) return;
  remove_with_content(folder);
  close(entry.mapped());
}

std::vector<Path> scratch_folders() {
  const auto lock = defer_signals();
  return std::views::keys(live_folders) | std::ranges::to<std::vector>();
}

bool is_named_as_scratch(const Path& folder) { return folder.filename().native().starts_with(kPrefix); }

void remove_abandoned_scratch(const Path& parent) {
  // This makes no path for each entry, as directory_iterator would, and the folder may be large.
  DIR* listing = opendir(parent.empty() ? "." : parent.c_str());
  if (listing == nullptr) return;
  std::vector<Path> found;
  while (const dirent* entry = readdir(listing)) {
    if (std::string_view(entry->d_name).starts_with(kPrefix)) found.push_back(parent / entry->d_name);
  }
  closedir(listing);
  for (const Path& folder : found) remove_if_abandoned(folder);
}

Path temporary_folder() {
  std::error_code failure;
  const Path folder = std::filesystem::temp_directory_path(failure);
  return failure ? "/tmp" : folder;
}

}  // namespace netgraft
