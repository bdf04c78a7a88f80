#include <array>

#include "passes/rewrites/families.hpp"

namespace netgraft {
namespace {

/// Where an output needs one, because it is also an input or another output, the writer adds it again.
bool remove_identity(Node& node, Rewriter& r) { return r.replace(node, node.required_input(0)); }

}  // namespace

Rewrites identity_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"remove-identity", "Identity", remove_identity},
  });
  return kRewrites;
}

}  // namespace netgraft
