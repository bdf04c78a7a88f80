// What happens when the user or the system ends netgraft.
#pragma once

#include <mutex>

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

}  // namespace netgraft
