// Which nodes to flip is a minimum cut: a tensor costs a Transpose unless its producer and all its users agree.
#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "analysis/traits.hpp"
#include "passes/layout.hpp"
#include "passes/layout/flipping.hpp"
#include "passes/layout/min_cut.hpp"
#include "passes/rewrites/patterns.hpp"

namespace netgraft {
namespace {

constexpr int64_t kTransposePrice = 1000;
/// Other things being equal a Transpose goes to the interface, where a caller can remove it and fusions don't meet it.
constexpr int64_t kInterfaceDiscount = 1;
constexpr int64_t kSlowdownPrice = 500;
constexpr int64_t kReshapePrice = 300;
/// The permutations that are tried, commonest first. An image network has two.
constexpr size_t kMostPermutations = 8;
constexpr size_t kMostSiblings = 16;

bool is_stored(const Value* value) { return value->constant || is_quantized_constant(*value); }
bool is_unit(const Value* value) { return product(value->shape()) == 1; }
bool reads_only_sizes(const Node& node) { return node.is("Shape") || node.is("Size"); }

/// One attempt on one graph, with one permutation.
class Layout {
 public:
  Layout(Graph& graph, int opset, Ints permutation)
      : graph_(graph),
        opset_(opset),
        permutation_(std::move(permutation)),
        inverse_(inverse_permutation(permutation_)) {}

  bool improve() {
    for (Node* node = graph_.first(); node != nullptr; node = node->next()) {
      if (const auto how = flippable(*node, permutation_, opset_)) {
        candidates_.emplace(node, Candidate{*how, cut_.add_vertex()});
        order_.push_back(node);
      }
    }
    std::unordered_set<const Value*> priced;
    for (const Node* node : order_) {
      if (const int64_t price = own_price(*node)) cut_.add_edge(candidates_.at(node).vertex, MinCut::kSink, price);
      for (const Value* value : tensors_of(*node)) {
        if (priced.insert(value).second) add_net(*value);
      }
    }
    const std::vector<bool> sides = cut_.solve();
    for (auto& [node, candidate] : candidates_) candidate.proposed = sides[candidate.vertex];
    bool improved = false;
    for (const Node* node : order_) improved = (candidates_.at(node).proposed && accept_stretch_at(node)) || improved;
    if (improved) flip_accepted();
    return improved;
  }

 private:
  struct Candidate {
    Flippable how;
    int vertex;
    bool proposed = false;
    bool accepted = false;
  };

  int64_t rank() const { return std::ssize(permutation_); }
  bool is_tensor(const Value* value) const { return !is_stored(value) && value->rank() == rank(); }

  /// The candidate whose flipping would transpose what passes through this use, or what this value is.
  Candidate* taker(const Use& use) {
    const auto found = candidates_.find(use.user);
    return found != candidates_.end() && use.index < found->second.how.operands ? &found->second : nullptr;
  }
  Candidate* maker(const Value& value) {
    const auto found = candidates_.find(value.producer());
    return found != candidates_.end() && found->second.how.results_follow ? &found->second : nullptr;
  }

  Values tensors_of(const Node& node) const {
    const Flippable& how = candidates_.at(&node).how;
    Values tensors(node.inputs().begin(), node.inputs().begin() + static_cast<ptrdiff_t>(how.operands));
    if (how.results_follow) {
      for (size_t i = 0; i < node.output_count(); ++i) tensors.push_back(node.output(i));
    }
    std::erase_if(tensors, [&](const Value* value) { return !is_tensor(value); });
    return tensors;
  }

  int64_t own_price(const Node& node) const {
    const Flippable& how = candidates_.at(&node).how;
    int64_t price = how.is_slower ? kSlowdownPrice : 0;
    for (size_t i = 0; i < how.operands; ++i) {
      const Value* operand = node.input(i);
      if (is_stored(operand) || operand->rank() == rank() || is_unit(operand)) continue;
      Shape raised = operand->shape();
      raised.insert(raised.begin(), rank() - operand->rank(), 1);
      price += kReshapePrice + (keeps_element_order(raised, permutation_) ? 0 : kTransposePrice);
    }
    return price;
  }

  static int64_t price_of(const Value& value, const Shape& shape, const Ints& permutation) {
    if (keeps_element_order(shape, permutation)) {
      return value.producer() != nullptr && is_reshaping(*value.producer()) ? kInterfaceDiscount : kReshapePrice;
    }
    const auto leaves = [](const Use& use) {
      return use.user->is_return() || (use.user->is("Transpose") && use.user->output()->is_graph_output());
    };
    return kTransposePrice - (value.is_input() || std::ranges::any_of(value.uses(), leaves) ? kInterfaceDiscount : 0);
  }

  const Node* local_transpose(const Node* node) const {
    return node != nullptr && node->is("Transpose") && &node->graph() == &graph_ && node->input(0)->has_rank()
               ? node
               : nullptr;
  }

  void add_net(const Value& value) {
    // A Transpose by another permutation takes either layout, by merging.
    std::set<int> ends;
    const auto add_end = [&](const Candidate* candidate, const Node* node, const Ints& cancelled) {
      if (candidate != nullptr) {
        ends.insert(candidate->vertex);
      } else if (local_transpose(node) == nullptr) {
        ends.insert(MinCut::kSink);
      } else if (permutation_of(*node) == cancelled) {
        ends.insert(MinCut::kSource);
      }
    };
    add_end(maker(value), value.producer(), inverse_);
    for (const Use& use : value.uses()) {
      if (!reads_only_sizes(*use.user)) add_end(taker(use), use.user, permutation_);
    }
    cut_.add_net({ends.begin(), ends.end()}, price_of(value, value.shape(), permutation_));
  }

  /// What the transposes of a tensor will cost with the accepted flips: one for each other layout that is asked for.
  int64_t exact_price(const Value& root) {
    const Ints plain = axis_range(0, rank());
    std::set<Ints> wanted;
    const auto note = [&](const Use& use, const Ints& layout) {
      const Candidate* candidate = taker(use);
      if (!reads_only_sizes(*use.user))
        wanted.insert(candidate != nullptr && candidate->accepted ? permuted(layout, permutation_) : layout);
    };
    for (const Use& use : root.uses()) {
      if (local_transpose(use.user) == nullptr) {
        note(use, plain);
        continue;
      }
      for (const Use& further : use.user->output()->uses()) note(further, *permutation_of(*use.user));
    }
    const bool flipped = maker(root) != nullptr && maker(root)->accepted;
    wanted.erase(flipped ? permutation_ : plain);
    const Shape shape = flipped ? permuted(root.shape(), permutation_) : root.shape();
    int64_t price = 0;
    for (const Ints& layout : wanted) price += price_of(root, shape, flipped ? permuted(inverse_, layout) : layout);
    return price;
  }

  /// The cut counts a Transpose between two stretches as a gain for both, so each is checked exactly before it is
  /// taken.
  bool accept_stretch_at(const Node* start) {
    std::vector<const Node*> stretch;
    std::unordered_set<const Value*> seen;
    std::unordered_set<const Value*> roots;
    const auto join = [&](Candidate* candidate, const Node* node) {
      if (candidate != nullptr && candidate->proposed) {
        candidate->proposed = false;
        stretch.push_back(node);
      }
    };
    join(&candidates_.at(start), start);
    int64_t gain = 0;
    for (size_t i = 0; i < stretch.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
      gain -= own_price(*stretch[i]);
      for (const Value* value : tensors_of(*stretch[i])) {
        if (!seen.insert(value).second) continue;
        roots.insert(local_transpose(value->producer()) != nullptr ? value->producer()->input(0) : value);
        join(maker(*value), value->producer());
        for (const Use& use : value->uses()) join(taker(use), use.user);
      }
    }
    const auto price_of_roots = [&] {
      return std::ranges::fold_left(roots, int64_t{0},
                                    [&](int64_t sum, const Value* x) { return sum + exact_price(*x); });
    };
    gain += price_of_roots();
    for (const Node* node : stretch) candidates_.at(node).accepted = true;
    gain -= price_of_roots();
    for (const Node* node : stretch) candidates_.at(node).accepted = gain > 0;
    return gain > 0;
  }

  Value* flipped_operand(Builder& b, Value* value) const {
    if (value->rank() < rank() && is_unit(value)) return value;
    if (const Node* transpose = value->produced_by("Transpose");
        transpose != nullptr && permutation_of(*transpose) == inverse_) {
      return transpose->input(0);
    }
    return b.transpose(b.unsqueeze(value, axis_range(0, rank() - value->rank())), permutation_);
  }

  void flip_accepted() {
    for (Node* node : order_) {
      const Candidate& candidate = candidates_.at(node);
      if (!candidate.accepted) continue;
      Builder b = Builder::before(*node, opset_);
      Values inputs = node->inputs();
      for (size_t i = 0; i < candidate.how.operands; ++i) inputs[i] = flipped_operand(b, inputs[i]);
      const Values results = emit_flipped(b, *node, std::move(inputs), permutation_);
      for (size_t i = 0; i < results.size(); ++i) {
        Value& old = *node->output(i);
        Value* result = candidate.how.results_follow ? b.transpose(results[i], inverse_) : results[i];
        // The old name must not go to a tensor of another layout.
        if (!old.name.empty()) results[i]->name = old.name + "_transposed";
        result->name = old.name;
        old.replace_uses_with(result);
      }
      graph_.erase(*node);
    }
  }

  Graph& graph_;
  int opset_;
  Ints permutation_;
  Ints inverse_;
  MinCut cut_;
  std::unordered_map<const Node*, Candidate> candidates_;
  std::vector<Node*> order_;
};

std::vector<Ints> permutations_to_try(const Graph& graph, int opset) {
  std::map<Ints, int> counts;
  // Nothing is gained unless a node beside a Transpose can be flipped so that it cancels.
  std::set<Ints> promising;
  for (const Node* node = graph.first(); node != nullptr; node = node->next()) {
    if (!node->is("Transpose") || !node->required_input(0)->has_rank() || !node->output()->has_rank()) continue;
    const Ints forth = *permutation_of(*node);
    const Ints back = inverse_permutation(forth);
    ++counts[forth];
    ++counts[back];
    const auto try_flipping = [&](const Node* neighbour, const Ints& permutation) {
      if (neighbour != nullptr && !promising.contains(permutation) && flippable(*neighbour, permutation, opset))
        promising.insert(permutation);
    };
    try_flipping(node->input(0)->producer(), forth);
    const std::span<const Use> siblings = node->input(0)->uses();
    if (siblings.size() > kMostSiblings) {
      promising.insert(forth);
    } else {
      for (const Use& use : siblings) try_flipping(use.user, forth);
    }
    for (const Use& use : node->output()->uses()) try_flipping(use.user, back);
  }
  std::vector<Ints> permutations;
  for (const auto& [permutation, count] : counts) permutations.push_back(permutation);
  // Of a pair, channels-first comes first.
  std::ranges::reverse(permutations);
  std::ranges::stable_sort(permutations, std::greater(),
                           [&](const Ints& permutation) { return counts.at(permutation); });
  permutations.resize(std::min(permutations.size(), kMostPermutations));
  std::erase_if(permutations, [&](const Ints& permutation) { return !promising.contains(permutation); });
  return permutations;
}

}  // namespace

bool choose_layouts(Graph& graph, int opset) {
  bool improved = false;
  for (Graph* inner : graph.all_graphs()) {
    // After one success the prices are stale until the rewrites have run.
    const auto improves = [&](const Ints& permutation) { return Layout(*inner, opset, permutation).improve(); };
    improved = std::ranges::any_of(permutations_to_try(*inner, opset), improves) || improved;
  }
  return improved;
}

}  // namespace netgraft
