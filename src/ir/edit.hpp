// Whole-graph edits that need no knowledge of operators.
#pragma once

#include <unordered_map>

#include "ir/graph.hpp"

namespace netgraft {

/// Erases the nodes and constants that no output depends on, in regions too, and frees them.
void erase_dead_code(Graph& graph);

/// Restores dependency order, moving as little as it can. Throws, naming a node, if there is a cycle.
void sort_topologically(Graph& graph);

/// Gives a new value the name and the uses of the one that it replaces, and what was known of its type.
void hand_over(Value* old, Value* result);

/// All but its place in a graph.
void copy_facts(const Value& from, Value& to);

/// From values of one graph to their counterparts in another. A value that is not in it stands for itself.
using ValueMap = std::unordered_map<const Value*, Value*>;
/// Copies `node` with its regions, and adds its outputs to `map`.
Node* clone_node(const Node& node, Graph& into, Node* position, ValueMap& map);
/// Copies the constants and nodes of `graph`, whose inputs must be in `map`. Returns the counterparts of its outputs.
Values clone_body(const Graph& graph, Graph& into, Node* position, ValueMap& map);
/// Makes the empty graph `into` a copy of `graph`.
void clone_graph(const Graph& graph, Graph& into, ValueMap& map);

/// Checks the invariants of graph.hpp, and throws std::logic_error if one is broken.
void verify(const Graph& graph);
/// The same between passes, if NETGRAFT_VERIFY is set, as the tests and the fuzzer do.
void verify_if_asked(const Graph& graph);

}  // namespace netgraft
