// What happens when the user or the system ends netgraft.
#pragma once

#include <mutex>
#include <string>

namespace netgraft {

/// From now on a signal that ends the process calls end_children_and_remove_scratch() first. Only a main() calls it,
/// before it starts a thread.
void clean_up_on_signals();
/// For a process that is about to end. Other threads that would make files or processes wait for good.
void end_children_and_remove_scratch();

/// While this lock is held, the cleaning up waits. It also guards the lists of children and of scratch folders.
std::unique_lock<std::recursive_mutex> defer_signals();

/// `child` leads a process group, all of which is ended.
void watch_child(int child);
void forget_child(int child);

/// While one lives, a crash is blamed on the library that it names.
class InsideLibrary {
 public:
  explicit InsideLibrary(const char* name);
  InsideLibrary(const InsideLibrary&) = delete;
  InsideLibrary& operator=(const InsideLibrary&) = delete;
  ~InsideLibrary();
};

/// From now on such a crash calls `report`, and exits with status 1. Only a main() calls it.
void on_crash_of_library(void (*report)(const std::string&));

}  // namespace netgraft
