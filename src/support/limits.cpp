#include "support/limits.hpp"

#include <algorithm>

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {

void require_rank(int64_t rank) {
  require(rank >= 0 && rank <= kHighestRank, "a tensor has the rank {}, and the limit is {}", rank, kHighestRank);
}

void require_modest_growth(uint64_t compressed, uint64_t decompressed) {
  constexpr uint64_t kAlwaysAllowed = 256 << 20;
  constexpr uint64_t kHighestRatio = 20;
  require(decompressed <= kAlwaysAllowed || (decompressed - kAlwaysAllowed) / kHighestRatio <= compressed,
          "{} would decompress to {}, and the limit is {} plus {} times the size; store it uncompressed",
          readable_size(compressed), readable_size(decompressed), readable_size(kAlwaysAllowed), kHighestRatio);
}

bool check_inlined_size(std::span<const CallingBody> bodies) {
  enum class Visit : uint8_t { None, Open, Done };
  std::vector<Visit> visits(bodies.size());
  std::vector<uint64_t> sizes(bodies.size());
  uint64_t allowed = kMostInlinedNodes;
  for (const CallingBody& body : bodies) allowed += body.nodes;
  bool is_recursive = false;
  // Each body on the path, and how many of its calls have been followed.
  std::vector<std::pair<size_t, size_t>> path{{0, 0}};
  while (!path.empty()) {
    auto& [index, followed] = path.back();
    const CallingBody& body = bodies[index];
    visits[index] = Visit::Open;
    if (followed < body.calls.size()) {
      const size_t callee = body.calls[followed++];
      is_recursive = is_recursive || visits[callee] == Visit::Open;
      if (visits[callee] == Visit::None) path.emplace_back(callee, 0);
      continue;
    }
    uint64_t size = body.nodes;
    for (const size_t callee : body.calls) size = std::min(size + sizes[callee], allowed + 1);
    require(size <= allowed, "inlining its functions would add more nodes than the limit of {}", kMostInlinedNodes);
    sizes[index] = size;
    visits[index] = Visit::Done;
    path.pop_back();
  }
  return is_recursive;
}

}  // namespace netgraft
