#include "passes/rewriter.hpp"

#include <algorithm>
#include <unordered_map>

#include "analysis/infer.hpp"
#include "analysis/rounding.hpp"
#include "analysis/runtime_fold.hpp"
#include "ir/edit.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

constexpr int kMostSweeps = 50;
constexpr size_t kMostRewritesPerNode = 200;

}  // namespace

/// Sweeps the nodes in order, so that each sees operands that are already simple. What a rewrite makes is visited next.
class RewriteDriver {
 public:
  RewriteDriver(int opset, const RewriteSettings& settings) : opset_(opset), settings_(settings) {}

  /// Many sweeps never ask.
  const Sensitivity& sensitivity() {
    if (!sensitivity_) sensitivity_.emplace(*root_, settings_.has_sensitive_outputs);
    return *sensitivity_;
  }

  void note_replacement(const Value* replacement, const Value* old) {
    if (sensitivity_) sensitivity_->inherit(replacement, old);
  }

  bool run(Graph& graph) {
    root_ = &graph;
    budget_ = kMostRewritesPerNode * (graph.all_nodes().size() + 1);
    for (int sweeps = 0; sweeps < kMostSweeps; ++sweeps) {
      sensitivity_.reset();
      const bool changed = sweep(graph);
      erase_dead_code(graph);
      verify_if_asked(graph);
      if (!changed && budget_ > 0) return sweeps > 0;
    }
    warn_of_unsettled_graph();
    return true;
  }

 private:
  bool sweep(Graph& graph) {
    bool changed = false;
    std::vector<Node*> waiting = graph.nodes();
    std::ranges::reverse(waiting);
    while (!waiting.empty() && budget_ > 0) {
      Node& node = *waiting.back();
      waiting.pop_back();
      if (node.is_erased()) continue;
      if (!node.is_used()) {
        erase_unused({&node});
        changed = true;
        continue;
      }
      for (const Region& region : node.regions()) changed = sweep(*region.graph) || changed;
      Rewriter rewriter(graph, opset_, &node);
      const bool rewritten = visit(node, rewriter);
      erase_unused(rewriter.made_);
      if (!rewritten) continue;
      changed = true;
      --budget_;
      rewriter.loosened_.push_back(&node);
      erase_unused(std::move(rewriter.loosened_));
      waiting.push_back(&node);
      waiting.insert(waiting.end(), rewriter.made_.rbegin(), rewriter.made_.rend());
    }
    return changed;
  }

  bool visit(Node& node, Rewriter& rewriter) {
    rewriter.origin = node.origin;
    rewriter.driver_ = this;
    rewriter.on_new_node = [&made = rewriter.made_](Node& added) { made.push_back(&added); };
    try {
      infer_node(node, opset_);
      // Folding would copy a constant that is two outputs, where removing the Identity keeps it one.
      if (node.is("Identity") && rewrite_node(node, rewriter)) return true;
      return fold_node(node, rewriter) || (node.is_standard() && rewrite_node(node, rewriter));
    } catch (const Error& error) {
      // A branch that is never taken with these shapes needn't make sense with them.
      if (node.graph().parent() != nullptr) return false;
      fail("{}: {}", node.describe(), error.what());
    }
  }

  bool fold_node(Node& node, Rewriter& rewriter) {
    if (!settings_.fold_constants) return false;
    std::vector<Tensor> results = fold(node, opset_, settings_.folding);
    if (results.empty()) return false;
    // Where the last bit decides, as in floor(log(8) / log(2)), it must be the one that the model has always computed.
    if (is_approximated(node) && results[0].count() > 0 && sensitivity().reaches_step(node.output())) {
      std::vector<Tensor> approximated = evaluate_in_runtime(node, opset_);
      if (!approximated.empty()) results = std::move(approximated);
    }
    Values constants;
    for (Tensor& tensor : results) constants.push_back(rewriter.constant(std::move(tensor)));
    return rewriter.replace(node, constants);
  }

  bool rewrite_node(Node& node, Rewriter& rewriter) {
    for (const Rewrite* rewrite : rewrites_for(node.op)) {
      if (!rewrite->apply(node, rewriter)) continue;
      if (log::enabled(log::Level::ExtraVerbose)) log::trace("{} at {}", rewrite->name, node.describe());
      return true;
    }
    return false;
  }

  const std::vector<const Rewrite*>& rewrites_for(const std::string& op) {
    const auto [entry, is_new] = by_root_.try_emplace(op);
    if (is_new) {
      for (const Rewrite& rewrite : settings_.rewrites) {
        if (rewrite.roots.empty() || std::ranges::contains(split(rewrite.roots, ' '), op))
          entry->second.push_back(&rewrite);
      }
    }
    return entry->second;
  }

  /// At once, because guards count uses.
  static void erase_unused(std::vector<Node*> candidates) {
    while (!candidates.empty()) {
      Node& node = *candidates.back();
      candidates.pop_back();
      if (node.is_erased() || node.is_used()) continue;
      for (const Value* input : node.inputs()) {
        if (input != nullptr && input->producer() != nullptr) candidates.push_back(input->producer());
      }
      node.graph().erase(node);
    }
  }

  int opset_;
  const RewriteSettings& settings_;
  const Graph* root_ = nullptr;
  size_t budget_ = 0;
  std::optional<Sensitivity> sensitivity_;
  std::unordered_map<std::string, std::vector<const Rewrite*>> by_root_;
};

bool Rewriter::has(std::string_view op) const { return exists_at(op, opset()); }

bool Rewriter::may_move(const Value* result) const { return sensitivity().may_move(result); }

const Sensitivity& Rewriter::sensitivity() const { return driver_->sensitivity(); }

bool Rewriter::replace(Node& node, const Values& values) {
  for (size_t i = 0; i < node.output_count(); ++i) {
    Value& old = *node.output(i);
    Value* value = i < values.size() ? values[i] : nullptr;
    ensure(value != nullptr || !old.is_used(), "a rewrite dropped an output that is used");
    if (value == nullptr) continue;
    if (value->name.empty()) value->name = old.name;
    Node* maker = value->producer();
    if (maker != nullptr && std::ranges::contains(made_, maker)) {
      if (maker->name.empty() && !maker->origin) maker->name = node.name;
      // The same tensor keeps the same symbols, which is how its users know that their sizes agree.
      if (!value->type.fixed_shape()) value->type.refine(old.type, Dim::mark());
    }
    driver_->note_replacement(value, &old);
    old.replace_uses_with(value);
  }
  loosened_.push_back(&node);
  return true;
}

bool Rewriter::set_input(Node& node, size_t index, Value* value) {
  loosen(node.input(index));
  driver_->note_replacement(value, node.input(index));
  node.set_input(index, value);
  return true;
}

Values Rewriter::copy(const Node& node, Values inputs) {
  Node& twin = *begin(node.op, std::move(inputs), node.output_count(), node.attributes);
  twin.origin = node.origin;
  twin.name = node.name;
  twin.extras = node.extras;
  for (size_t i = 0; i < node.output_count(); ++i) twin.output(i)->omitted = node.output(i)->omitted;
  return finish(twin);
}

bool Rewriter::inline_region(Node& node, Graph& region) {
  const Values results = region.outputs();
  std::ranges::copy(region.nodes(), std::back_inserter(made_));
  region.clear_outputs();
  node.graph().absorb(region, &node);
  return replace(node, results);
}

void Rewriter::loosen(const Value* value) {
  if (value != nullptr && value->producer() != nullptr) loosened_.push_back(value->producer());
}

void warn_of_unsettled_graph() {
  log::warning("Simplifying stopped before it had settled; the result is right, but may not be the smallest");
}

bool apply_rewrites(Graph& graph, int opset, const RewriteSettings& settings) {
  return RewriteDriver(opset, settings).run(graph);
}

}  // namespace netgraft
