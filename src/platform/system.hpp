#pragma once

#include <cstddef>
#include <functional>

namespace netgraft {

/// Calls `work` for 0 to count - 1 on several threads. The first exception stops the rest and is rethrown.
void parallel_for(size_t count, const std::function<void(size_t)>& work);

/// A function of a shared library, which stays loaded from then on.
void* load_symbol(const char* library, const char* symbol);

bool input_is_terminal();
bool error_is_terminal();

/// For fresh memory that is about to be filled, whose page faults would cost more than the filling.
void prefer_huge_pages(void* start, size_t size);

/// Past `ulimit -f`, a write then fails as it does on a full disk. Only a main() calls it.
void survive_file_size_limit();

/// Makes the allocator keep freed blocks, so that streaming weights does not fault in new pages for each tensor.
/// It affects the whole process, so only a main() calls it.
void tune_allocator();

}  // namespace netgraft
