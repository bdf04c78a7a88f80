#include "formats/tensorflow/read/dataflow.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "formats/tensorflow/read/regions.hpp"
#include "ir/edit.hpp"
#include "ir/sources.hpp"
#include "platform/error.hpp"

namespace netgraft::tensorflow {
namespace {

using Nodes = std::vector<Node*>;

class Nesting {
 public:
  explicit Nesting(std::unordered_map<const Node*, const Scope*> scopes) : scopes_(std::move(scopes)) {}

  void nest_loop(const Scope& scope, const Nodes& merges) {
    Values initial;
    for (const Node* merge : merges) initial.push_back(merge->input(0));
    Node& loop = add_like(*merges[0], "While", initial, scope);
    Graph& condition = loop.add_region("cond");
    Graph& body = loop.add_region("body");
    // The body first yields the predicate too, and the condition starts as its copy.
    for (const Node* merge : merges) body.add_output(merge->input(1));
    body.add_output(merges[0]->input(2));
    for (Node* merge : merges) merge->set_inputs({});

    std::vector<Nodes> exits;
    for (Node* merge : merges) {
      exits.emplace_back();
      for (const Use& use : merge->output()->uses()) {
        if (use.user->op.ends_with("Exit")) exits.back().push_back(use.user);
      }
      for (Node* exit : exits.back()) exit->set_inputs({});
      merge->output()->replace_uses_with(body.add_input("", {}));
      erase(*merge);
      loop.add_output();
    }
    for (Values waiting = body.outputs(); !waiting.empty();) {
      Node* node = waiting.back()->producer();
      waiting.pop_back();
      if (node == nullptr || scope_of(node) != &scope || &node->graph() == &body) continue;
      body.move_node(*node, nullptr);
      std::ranges::copy(operands_of(*node), std::back_inserter(waiting));
    }
    require_closed(body);
    sort_topologically(body);

    ValueMap map;
    clone_graph(body, condition, map);
    while (condition.outputs().size() > 1) condition.erase_output(0);
    body.erase_output(merges.size());
    for (const auto& [result, readers] : std::views::zip(capture_invariants(loop), exits)) {
      for (Node* exit : readers) {
        exit->op = "Identity";
        exit->set_inputs({result});
      }
    }
  }

  /// Many conditionals may share a predicate, and read one another's results. So only those Merges become one node
  /// that share work.
  void nest_branches(const Scope& fork, const Nodes& merges) {
    std::vector<size_t> leaders(merges.size());
    std::ranges::iota(leaders, 0);
    const auto leader_of = [&](size_t merge) {
      while (leaders[merge] != merge) merge = leaders[merge] = leaders[leaders[merge]];
      return merge;
    };
    std::unordered_map<const Node*, size_t> owners;
    Nodes guarded;
    for (size_t i = 0; i < merges.size(); ++i) {
      for (Values waiting = merges[i]->inputs(); !waiting.empty();) {
        Node* node = waiting.back()->producer();
        waiting.pop_back();
        if (scope_of(node) == nullptr || scope_of(node)->fork != &fork) continue;
        const auto [owner, is_new] = owners.emplace(node, i);
        leaders[leader_of(owner->second)] = leader_of(i);
        if (!is_new) continue;
        guarded.push_back(node);
        std::ranges::copy(operands_of(*node), std::back_inserter(waiting));
      }
    }

    std::map<size_t, Node*> branchings;
    for (size_t i = 0; i < merges.size(); ++i) {
      Node*& branching = branchings[leader_of(i)];
      if (branching == nullptr) branching = &add_branching(*merges[i], fork);
      take_over(*merges[i], *branching, fork);
    }
    for (Node* node : guarded)
      region_of(*branchings[leader_of(owners[node])], fork, scope_of(node)->side).move_node(*node, nullptr);
    for (const auto& [leader, branching] : branchings) {
      for (const Region& region : branching->regions()) require_closed(*region.graph);
    }
  }

 private:
  const Scope* scope_of(const Node* node) const {
    const auto found = scopes_.find(node);
    return found != scopes_.end() ? found->second : nullptr;
  }

  Node& add_like(Node& merge, std::string_view op, Values inputs, const Scope& inner) {
    Node& node = *merge.graph().add_node(op, std::move(inputs), 0, &merge);
    node.domain = merge.domain;
    node.name = merge.name;
    scopes_[&node] = inner.parent;
    return node;
  }

  Node& add_branching(Node& merge, const Scope& fork) {
    Node& node = add_like(merge, fork.is_indexed ? "Case" : "If", {merge.input(0)}, fork);
    for (size_t side = 0; side + 1 < merge.inputs().size(); ++side)
      node.add_region(fork.is_indexed ? fmt::format("branch{}", side) : side == 0 ? "then_branch" : "else_branch");
    return node;
  }

  static Graph& region_of(const Node& branching, const Scope& fork, int side) {
    require(side < std::ssize(branching.regions()), "{}: it has no branch {}", branching.describe(), side);
    return *branching.regions()[fork.is_indexed ? side : 1 - side].graph;
  }

  /// A Merge's second output says which of its inputs it passed on.
  static void take_over(Node& merge, Node& branching, const Scope& fork) {
    const Ints inputs = merge.attributes.ints("inputs");
    require(inputs.size() == branching.regions().size(), "{}: it lacks a branch", merge.describe());
    for (Value* output : merge.outputs()) {
      for (int side = 0; side < std::ssize(inputs); ++side) {
        Graph& region = region_of(branching, fork, side);
        region.add_output(output->index() == 0
                              ? merge.input(1 + side)
                              : region.add_constant(Tensor::of_ints(DType::Int32, {}, Ints{inputs[side]})));
      }
      Value* result = branching.add_output();
      result->name = output->name;
      result->type = output->type;
      output->replace_uses_with(result);
    }
    erase(merge);
  }

  static void erase(Node& merge) {
    require(!merge.is_used(), "{}: its value_index is not supported in a loop", merge.describe());
    merge.graph().erase(merge);
  }

  static void require_closed(const Graph& region) {
    Values defined = region.inputs();
    for (const Node* node : region.nodes()) std::ranges::copy(node->outputs(), std::back_inserter(defined));
    for (const Value* value : defined) {
      for (const Use& use : value->uses()) {
        require(region.encloses(use.user->graph()),
                "{}: '{}' is read outside its branch or loop; choose other tensors with --inputs and --outputs",
                region.parent()->describe(), value->name);
      }
    }
  }

  std::unordered_map<const Node*, const Scope*> scopes_;
};

}  // namespace

void nest(Dataflow flat, Graph& graph) {
  std::vector<const Scope*> order;
  std::unordered_map<const Scope*, Nodes> merges;
  for (const auto& [node, scope] : flat.merges) {
    if (merges[scope].empty()) order.push_back(scope);
    merges[scope].push_back(node);
  }
  std::ranges::stable_sort(order, std::greater(), depth_of);
  Nesting nesting(std::move(flat.scopes));
  for (const Scope* scope : order) {
    if (scope->is_loop()) {
      nesting.nest_loop(*scope, merges[scope]);
    } else {
      nesting.nest_branches(*scope, merges[scope]);
    }
  }
  sort_topologically(graph);
}

}  // namespace netgraft::tensorflow
