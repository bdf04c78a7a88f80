// Memory for nodes and values. Passes walk a graph again and again, which is several times faster if what they read
// lies side by side, and not among names, shapes and lists.
#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <new>
#include <utility>

#include "platform/system.hpp"

namespace netgraft {

/// Freed slots are used again, but never go back to the system.
template <typename T>
class Pool {
 public:
  void* allocate() {
    if (kIsSanitized) return ::operator new(sizeof(T));
    const std::scoped_lock lock(mutex_);
    if (free_ != nullptr) return std::exchange(free_, free_->next);
    if (next_ == end_) grow();
    return next_++;
  }

  void release(void* memory) {
    if (kIsSanitized) return ::operator delete(memory);
    const std::scoped_lock lock(mutex_);
    free_ = new (memory) Slot{.next = free_};
  }

 private:
  /// The sanitizer sees a use after free only in memory of its own.
#if __has_feature(address_sanitizer)
  static constexpr bool kIsSanitized = true;
#else
  static constexpr bool kIsSanitized = false;
#endif

  union Slot {
    Slot* next;
    alignas(T) char content[sizeof(T)];
  };

  void grow() {
    constexpr size_t kMostSlots = (32 << 20) / sizeof(Slot);
    slots_ = std::min(2 * slots_, kMostSlots);
    next_ = new Slot[slots_];
    end_ = next_ + slots_;
    prefer_huge_pages(next_, slots_ * sizeof(Slot));
  }

  std::mutex mutex_;
  Slot* free_ = nullptr;
  Slot* next_ = nullptr;
  Slot* end_ = nullptr;
  size_t slots_ = 128;
};

}  // namespace netgraft
