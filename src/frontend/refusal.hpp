// Lets a reader put off an error until it is known that the node survives the cutting.
#pragma once

#include <string>

#include "ir/graph.hpp"
#include "platform/error.hpp"

namespace netgraft {

inline constexpr const char* kRefusalAttribute = "netgraft_refusal";

inline void refuse_later(Node& node, std::string reason) {
  node.attributes.set({kRefusalAttribute, std::move(reason)});
}

inline constexpr const char* kStateAttribute = "netgraft_state";

/// The node yields the saved value of a variable that the program changes for its next run.
inline void note_state(Node& node) { node.attributes.set({kStateAttribute, 1}); }

inline void refuse_state(const Graph& graph) {
  for (const Node* node : graph.all_nodes()) {
    require(!node->attributes.has(kStateAttribute),
            "{}: the program changes this variable, so each run depends on the one before; --freeze-state converts the "
            "first run",
            node->describe());
  }
}

inline void raise_refusals(const Graph& graph) {
  for (const Node* node : graph.all_nodes()) {
    if (node->attributes.has(kRefusalAttribute))
      fail("{}: {}", node->describe(), node->attributes.text(kRefusalAttribute));
  }
}

}  // namespace netgraft
