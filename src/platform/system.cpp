#include "platform/system.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <atomic>
#include <csignal>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "platform/error.hpp"

namespace netgraft {

void parallel_for(size_t count, const std::function<void(size_t)>& work) {
  // Each thread holds a tensor, and more than a few only compete for memory bandwidth.
  const size_t threads = std::min(std::clamp<size_t>(std::thread::hardware_concurrency(), 1, 4), count);
  std::atomic<size_t> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;
  const auto drain = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < threads; ++i) helpers.emplace_back(drain);
    drain();
  }
  if (failure) std::rethrow_exception(failure);
}

void* load_symbol(const char* library, const char* symbol) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
  void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr)
    throw InstallationError(fmt::format("cannot load {}: {}; install netgraft again", library, dlerror()));
  return address;
}

bool input_is_terminal() { return isatty(STDIN_FILENO) != 0; }
bool error_is_terminal() { return isatty(STDERR_FILENO) != 0; }

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, start, size) != nullptr)
    madvise(start, size - (size % kHugePage), MADV_HUGEPAGE);
#endif
}

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

void tune_allocator() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_TOP_PAD, 2 << 20);
  mallopt(M_MXFAST, 0);  // Merging those lists again and again misses the cache.
#endif
}

}  // namespace netgraft
