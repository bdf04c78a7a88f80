// Turns Switch, Merge, Enter and Exit into If, Case and While with regions.
#pragma once

#include <unordered_map>
#include <vector>

#include "formats/tensorflow/read/scopes.hpp"
#include "ir/graph.hpp"

namespace netgraft::tensorflow {

/// Nodes that were imported side by side. Switch, Enter, NextIteration and LoopCond have been seen through.
struct Dataflow {
  struct Merge {
    /// In a loop it reads the first value, the next one and the predicate. After a fork it reads the predicate, and
    /// then the value of each side.
    Node* node;
    /// The loop, or the fork.
    const Scope* scope;
  };
  std::vector<Merge> merges;
  /// Only of the nodes that don't always run.
  std::unordered_map<const Node*, const Scope*> scopes;
};

void nest(Dataflow flat, Graph& graph);

}  // namespace netgraft::tensorflow
