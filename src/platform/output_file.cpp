#include "platform/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <cerrno>
#include <system_error>
#include <vector>

#include "platform/error.hpp"
#include "platform/output_transaction.hpp"
#include "platform/signals.hpp"

namespace netgraft {

namespace {

std::string link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// Negative if the system has no files without names.
int open_nameless([[maybe_unused]] const Path& folder) {
#ifdef O_TMPFILE
  const int descriptor = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  // Only through /proc can it be given a name later.
  if (descriptor < 0 || access(link_to(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);
#endif
  return -1;
}

/// As far as the user's rights and the file system allow.
void copy_permissions(const Path& old_file, int descriptor) {
  struct stat old{};
  if (stat(old_file.c_str(), &old) != 0) return;
  // Only root can give a file away, but anyone can choose among their own groups.
  if (fchown(descriptor, old.st_uid, old.st_gid) != 0) std::ignore = fchown(descriptor, -1, old.st_gid);
  fchmod(descriptor, old.st_mode & 0777);
#ifdef __linux__
  // With an access list, the mode's bits for the group are only a limit, and would grant too much without the list.
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::vector<char> list(size_t{1} << 16);
  const ssize_t size = getxattr(old_file.c_str(), kAccessList, list.data(), list.size());
  if (size > 0) fsetxattr(descriptor, kAccessList, list.data(), size, 0);
#endif
}

}  // namespace

OutputFile::OutputFile(const Path& path, const Path& relative) : file_{Destination(path)} {
  const Destination& destination = file_.destination;
  std::error_code cause;
  if (!destination.place.has_filename() || std::filesystem::is_directory(destination.place, cause))
    destination.fail_with(EISDIR);
  if (OutputTransaction* transaction = OutputTransaction::covering(path)) transaction->admit(destination);

  const auto lock = defer_signals();
  std::filesystem::create_directories(destination.scratch_parent(), cause);
  if (cause) destination.fail_with(cause.value());
  descriptor_ = open_nameless(destination.scratch_parent());
  if (descriptor_ < 0) {
    file_.find_room();
    descriptor_ = open(file_.temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) destination.fail_with(errno);
  if (destination.is_stream) return;
  copy_permissions(std::filesystem::exists(destination.place, cause) ? destination.place : relative, descriptor_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void OutputFile::reserve(uint64_t size) {
#ifdef __linux__
  if (size > 0 && fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) != 0 && errno == ENOSPC)
    file_.destination.fail_with(errno);
#endif
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) file_.destination.fail_with(errno);
}

void OutputFile::write_at(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0 && errno == EFAULT) require_unchanged_sources();
    if (written < 0) file_.destination.fail_with(errno);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void OutputFile::close() {
  if (descriptor_ < 0) return;
  if (file_.temporary.empty()) {
    const auto lock = defer_signals();
    file_.find_room();
    if (linkat(AT_FDCWD, link_to(descriptor_).c_str(), AT_FDCWD, file_.temporary.c_str(), AT_SYMLINK_FOLLOW) != 0)
      file_.destination.fail_with(errno);
  }
  if (::close(std::exchange(descriptor_, -1)) != 0) file_.destination.fail_with(errno);
}

void OutputFile::commit() {
  OutputFile* const self = this;
  commit_together(file_.destination.name.parent_path(), {&self, 1});
}

void OutputFile::commit_together(const Path& root, std::span<OutputFile* const> files, std::span<const Path> stale) {
  require_unchanged_sources();
  StagedResult result{.root = root, .stale = {stale.begin(), stale.end()}};
  for (OutputFile* file : files) {
    file->close();
    result.files.push_back(std::move(file->file_));
  }
  OutputTransaction* transaction = OutputTransaction::covering(result.files.back().destination.name);
  if (transaction == nullptr) return result.put_in_place(false);
  transaction->stage(std::move(result));
}

void write_file(const Path& path, std::string_view content) {
  OutputFile file(path);
  file.write_at(0, content);
  file.commit();
}

}  // namespace netgraft
