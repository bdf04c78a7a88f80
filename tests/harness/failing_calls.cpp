// Preloaded into netgraft, it disturbs the FAIL_AT-th call that changes a file. FAILURE says how:
// "kill", "full" (the disk is, from then on), "shrink", which empties the file that SHRINK names, or "flush", which
// fails.
#include <dlfcn.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <string_view>

namespace {

template <typename Result, typename... Args>
Result call_real(const char* name, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_NEXT, name))(args...);
}

template <typename Result, typename... Args>
Result disturbed(const char* name, bool needs_space, Args... args) {
  static std::atomic<long> calls_left = std::strtol(std::getenv("FAIL_AT"), nullptr, 10);
  const std::string_view failure = std::getenv("FAILURE");
  const long left = --calls_left;
  if (left <= 0 && failure == "kill") std::_Exit(137);
  if (left == 0 && failure == "shrink") call_real<int>("truncate", std::getenv("SHRINK"), off_t{0});
  if (left <= 0 && failure == "full" && needs_space) {
    errno = ENOSPC;
    return -1;
  }
  return call_real<Result>(name, args...);
}

}  // namespace

extern "C" {
ssize_t pwrite(int file, const void* bytes, size_t size, off_t at) {
  return disturbed<ssize_t>("pwrite", true, file, bytes, size, at);
}
int fallocate(int file, int mode, off_t at, off_t size) {
  return disturbed<int>("fallocate", true, file, mode, at, size);
}
int mkdir(const char* path, mode_t mode) { return disturbed<int>("mkdir", true, path, mode); }
int link(const char* from, const char* to) { return disturbed<int>("link", true, from, to); }
int linkat(int one, const char* from, int other, const char* to, int flags) {
  return disturbed<int>("linkat", true, one, from, other, to, flags);
}
int symlink(const char* from, const char* to) { return disturbed<int>("symlink", true, from, to); }
int fsync(int file) {
  if (std::string_view(std::getenv("FAILURE")) != "flush") return call_real<int>("fsync", file);
  errno = EIO;
  return -1;
}
int rename(const char* from, const char* to) { return disturbed<int>("rename", false, from, to); }
int remove(const char* path) { return disturbed<int>("remove", false, path); }
int unlinkat(int folder, const char* path, int flags) { return disturbed<int>("unlinkat", false, folder, path, flags); }
}
