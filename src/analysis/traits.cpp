#include "analysis/traits.hpp"

#include <algorithm>

#include "analysis/runtime_operators.hpp"
#include "onnx/schema.hpp"

namespace netgraft {

bool is_deterministic(const Node& node) {
  if (has_any_trait(node, {Trait::Unary, Trait::Broadcasts, Trait::Reshapes, Trait::Copies, Trait::Product}))
    return true;
  if (is_runtime_operator(node)) return true;
  if (!node.is_standard() || has_trait(node, Trait::Random) || !is_standard_operator(node.op)) return false;
  return std::ranges::all_of(node.regions(), [](const Region& region) {
    return std::ranges::all_of(region.graph->nodes(), [](const Node* inner) { return is_deterministic(*inner); });
  });
}

}  // namespace netgraft
