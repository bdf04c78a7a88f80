#include "ir/edit.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdlib>
#include <unordered_set>

#include "platform/error.hpp"

namespace netgraft {
namespace {

void erase_dead_nodes(Graph& graph) {
  for (Node* node = graph.last(); node != nullptr;) {
    Node* previous = node->previous();
    if (node->is_used()) {
      for (const Region& region : node->regions()) erase_dead_nodes(*region.graph);
    } else {
      graph.erase(*node);
    }
    node = previous;
  }
  graph.erase_unused_constants();
}

std::vector<Node*> dependencies_of(const Node& node) {
  std::vector<Node*> found;
  const auto note = [&](const Values& values) {
    for (const Value* value : values) {
      if (value != nullptr && value->producer() != nullptr && &value->graph() == &node.graph()) {
        found.push_back(value->producer());
      }
    }
  };
  note(node.inputs());
  if (!node.regions().empty()) note(node.captures());
  std::ranges::reverse(found);
  return found;
}

Values mapped(Values values, const ValueMap& map) {
  for (Value*& value : values) {
    if (const auto found = map.find(value); found != map.end()) value = found->second;
  }
  return values;
}

void verify_graph(const Graph& graph, std::unordered_set<const Value*>& visible) {
  Values defined = graph.constants();
  defined.insert(defined.end(), graph.inputs().begin(), graph.inputs().end());
  visible.insert(defined.begin(), defined.end());
  for (const Node* node : graph.nodes()) {
    for (const Value* input : node->inputs()) {
      ensure(input == nullptr || visible.contains(input), "a value is used where it isn't defined");
    }
    for (const Region& region : node->regions()) verify_graph(*region.graph, visible);
    for (Value* output : node->outputs()) visible.insert(defined.emplace_back(output));
  }
  for (const Value* output : graph.outputs()) ensure(visible.contains(output), "an output isn't defined");
  for (const Value* value : defined) {
    for (const Use& use : value->uses()) {
      ensure(!use.user->is_erased() && use.user->input(use.index) == value, "a use list is stale");
    }
    visible.erase(value);
  }
}

}  // namespace

void erase_dead_code(Graph& graph) {
  erase_dead_nodes(graph);
  graph.free_erased();
}

void sort_topologically(Graph& graph) {
  absl::flat_hash_map<const Node*, bool> placed(graph.node_count());
  std::vector<std::pair<Node*, std::vector<Node*>>> stack;
  for (Node* root : graph.nodes()) {
    if (placed.try_emplace(root, false).second) stack.emplace_back(root, dependencies_of(*root));
    while (!stack.empty()) {
      auto& [node, waiting] = stack.back();
      if (waiting.empty()) {
        for (const Region& region : node->regions()) sort_topologically(*region.graph);
        graph.move_node(*node, nullptr);
        placed[node] = true;
        stack.pop_back();
        continue;
      }
      Node* next = waiting.back();
      waiting.pop_back();
      const auto [entry, unseen] = placed.try_emplace(next, false);
      if (unseen) {
        stack.emplace_back(next, dependencies_of(*next));
      } else if (!entry->second) {
        fail("the graph has a cycle through {}", next->describe());
      }
    }
  }
}

void hand_over(Value* old, Value* result) {
  result->name = old->name;
  if (!result->type.fixed_shape()) result->type.refine(old->type, Dim::mark());
  old->replace_uses_with(result);
}

void copy_facts(const Value& from, Value& to) {
  to.name = from.name;
  to.type = from.type;
  to.constant = from.constant;
  to.elements = from.elements;
  to.default_value = from.default_value;
  to.omitted = from.omitted;
  to.extras = from.extras;
  to.initializer_extras = from.initializer_extras;
}

Node* clone_node(const Node& node, Graph& into, Node* position, ValueMap& map) {
  Node* copy = into.add_node(node.op, mapped(node.inputs(), map), node.output_count(), position);
  copy->domain = node.domain;
  copy->name = node.name;
  copy->attributes = node.attributes;
  copy->origin = node.origin;
  copy->overload = node.overload;
  copy->extras = node.extras;
  for (const Region& region : node.regions()) clone_graph(*region.graph, copy->add_region(region.name), map);
  for (size_t i = 0; i < node.output_count(); ++i)
    copy_facts(*node.output(i), *(map[node.output(i)] = copy->output(i)));
  return copy;
}

Values clone_body(const Graph& graph, Graph& into, Node* position, ValueMap& map) {
  for (const Value* constant : graph.constants())
    copy_facts(*constant, *(map[constant] = into.add_opaque_constant("", {})));
  for (const Node* node : graph.nodes()) clone_node(*node, into, position, map);
  return mapped(graph.outputs(), map);
}

void clone_graph(const Graph& graph, Graph& into, ValueMap& map) {
  into.name = graph.name;
  into.extras = graph.extras;
  for (const Value* input : graph.inputs()) copy_facts(*input, *(map[input] = into.add_input("", {})));
  const Values outputs = clone_body(graph, into, nullptr, map);
  for (size_t i = 0; i < outputs.size(); ++i) into.add_output(outputs[i], graph.output_info(i));
}

void verify(const Graph& graph) {
  std::unordered_set<const Value*> visible;
  verify_graph(graph, visible);
}

void verify_if_asked(const Graph& graph) {
  static const bool is_asked = std::getenv("NETGRAFT_VERIFY") != nullptr;
  if (is_asked) verify(graph);
}

}  // namespace netgraft
