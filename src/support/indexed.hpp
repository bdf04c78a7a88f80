#pragma once

#include <cstddef>
#include <ranges>

namespace netgraft {

/// Each item after its index, as from std::views::enumerate, which libc++ lacks.
template <std::ranges::viewable_range Range>
auto indexed(Range&& items) {
  return std::views::zip(std::views::iota(std::ptrdiff_t{0}), std::forward<Range>(items));
}

}  // namespace netgraft
