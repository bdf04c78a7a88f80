#include "formats/tensorflow/read/regions.hpp"

#include <algorithm>
#include <unordered_set>

#include "formats/tensorflow/read/tensorflow.hpp"
#include "frontend/lowering.hpp"
#include "frontend/refusal.hpp"
#include "ir/edit.hpp"
#include "ir/sources.hpp"

namespace netgraft::tensorflow {
namespace {

bool is_loop(const Node& node) { return node.op.ends_with("While") && node.regions().size() == 2; }

/// What is still read of the state that goes, is read from outside instead.
void retain_state(Node& loop, const std::vector<bool>& kept) {
  Values operands;
  for (size_t i = 0; i < kept.size(); ++i) {
    if (kept[i]) operands.push_back(loop.input(i));
  }
  for (size_t i = kept.size(); i-- > 0;) {
    if (kept[i]) continue;
    loop.erase_output(i);
    loop.region("body").erase_output(i);
  }
  for (const Region& region : loop.regions()) {
    Values arguments;
    for (size_t i = 0; i < kept.size(); ++i) {
      if (kept[i]) arguments.push_back(region.graph->inputs()[i]);
      if (!kept[i]) region.graph->inputs()[i]->replace_uses_with(loop.input(i));
    }
    region.graph->retain_inputs(arguments);
  }
  loop.set_inputs(operands);
}

/// Functions that were traced for a gradient also return what that needs, in lists and optionals.
bool drop_unread_state(Node& loop) {
  std::vector<bool> needed(loop.output_count());
  const Graph& body = loop.region("body");
  Values waiting = loop.region("cond").outputs();
  const auto need = [&](size_t index) {
    needed[index] = true;
    waiting.push_back(body.outputs()[index]);
  };
  for (const Value* output : loop.outputs()) {
    if (output->is_used()) need(output->index());
  }
  for (std::unordered_set<const Value*> seen; !waiting.empty();) {
    const Value* value = waiting.back();
    waiting.pop_back();
    if (value == nullptr || value->graph().parent() != &loop || !seen.insert(value).second) continue;
    if (const Node* producer = value->producer()) {
      std::ranges::copy(operands_of(*producer), std::back_inserter(waiting));
    } else if (value->is_input()) {
      need(std::ranges::find(value->graph().inputs(), value) - value->graph().inputs().begin());
    }
  }
  if (!std::ranges::contains(needed, false)) return false;
  retain_state(loop, needed);
  return true;
}

bool drop_unread_results(Node& branching) {
  bool changed = false;
  for (const Region& region : branching.regions()) {
    for (size_t i = region.graph->outputs().size(); i-- > 0;) {
      if (i < branching.output_count() && branching.output(i)->is_used()) continue;
      region.graph->erase_output(i);
      changed = true;
    }
  }
  for (size_t i = branching.output_count(); i-- > 0;) {
    if (!branching.output(i)->is_used()) branching.erase_output(i);
  }
  return changed;
}

/// The number in a scalar that follows from constants in a few steps.
std::optional<double> known_scalar(const Value* value) {
  constexpr size_t kMostSteps = 32;
  Graph cone;
  ValueMap map;
  size_t steps = 0;
  const std::function<bool(const Value*)> copy = [&](const Value* x) {
    if (map.contains(x)) return true;
    if (x->constant) map[x] = cone.add_constant(*x->constant);
    const Node* node = x->producer();
    if (node == nullptr) return x->constant.has_value();
    if (++steps > kMostSteps || !node->regions().empty() || !std::ranges::all_of(node->inputs(), copy)) return false;
    clone_node(*node, cone, nullptr, map);
    return true;
  };
  if (!copy(value)) return std::nullopt;
  cone.add_output(map[value]);
  try {
    raise_refusals(cone);
    const Model model = lower(cone, operators(), kLoweringOpset);
    const Value* result = model.graph->outputs()[0];
    return result->has_rank() && result->rank() == 0 ? constant_scalar(result) : std::nullopt;
  } catch (const Error&) {
    // The translation of the whole graph reports it.
    return std::nullopt;
  }
}

void inline_taken_branch(Node& branching) {
  const auto choice = known_scalar(branching.input(0));
  if (!choice) return;
  const auto count = static_cast<double>(branching.regions().size());
  const double index = branching.op.ends_with("If") ? (*choice != 0 ? 0 : 1) : *choice;
  Graph& taken = *branching.regions()[static_cast<size_t>(index >= 0 && index < count ? index : count - 1)].graph;
  branching.graph().absorb(taken, &branching);
  for (Value* output : branching.outputs()) output->replace_uses_with(taken.outputs()[output->index()]);
  branching.graph().erase(branching);
}

/// A condition runs at least once, so what doesn't depend on the state can come first. The loop's bounds then show.
void hoist_bounds(Node& loop) {
  Graph& condition = loop.region("cond");
  for (Value* constant : condition.constants())
    constant->replace_uses_with(loop.graph().add_constant(constant->constant.value(), constant->name));
  const auto is_outside = [&](const Value* x) { return &x->graph() != &condition; };
  for (Node* node : condition.nodes()) {
    const bool draws = node->op.contains("Random") || node->op.contains("Normal") || node->op.contains("Multinomial");
    if (!draws && node->regions().empty() && std::ranges::all_of(node->inputs(), is_outside))
      loop.graph().move_node(*node, &loop);
  }
}

}  // namespace

Value* past_identities(Value* value) {
  while (value->producer() != nullptr && value->producer()->op == "Identity" && value->producer()->input(0) != nullptr)
    value = value->producer()->input(0);
  return value;
}

Values capture_invariants(Node& loop) {
  const Graph& body = loop.region("body");
  Values results = loop.outputs();
  std::vector<bool> changes;
  for (size_t i = 0; i < results.size(); ++i) {
    changes.push_back(past_identities(body.outputs()[i]) != body.inputs()[i]);
    if (!changes.back()) results[i] = loop.input(i);
  }
  retain_state(loop, changes);
  return results;
}

void settle(Graph& graph) {
  for (Node* node : graph.all_nodes()) {
    if (node->attributes.has(kWrittenIf)) {
      const auto predicate = known_scalar(node->input(1));
      if (predicate && (*predicate != 0) != node->attributes.flag(kWrittenIf))
        node->output()->replace_uses_with(node->input(0));
    } else if (is_loop(*node)) {
      hoist_bounds(*node);
    } else if (!node->regions().empty()) {
      inline_taken_branch(*node);
    }
  }
  for (bool changed = true; std::exchange(changed, false);) {
    erase_dead_code(graph);
    for (Node* node : graph.all_nodes()) {
      if (!node->regions().empty())
        changed = (is_loop(*node) ? drop_unread_state(*node) : drop_unread_results(*node)) || changed;
    }
  }
}

}  // namespace netgraft::tensorflow
