// Lets a reader put off an error until it is known that the node survives the cutting.
#pragma once

#include <string>

#include "ir/graph.hpp"
#include "support/error.hpp"

namespace netgraft {

inline constexpr const char* kRefusalAttribute = "netgraft_refusal";

inline void refuse_later(Node& node, std::string reason) {
  node.attributes.set({kRefusalAttribute, std::move(reason)});
}

inline void raise_refusals(const Graph& graph) {
  for (const Node* node : graph.all_nodes()) {
    if (node->attributes.has(kRefusalAttribute))
      fail("{}: {}", node->describe(), node->attributes.text(kRefusalAttribute));
  }
}

}  // namespace netgraft
