#include "passes/precision/paths.hpp"

#include <algorithm>

#include "analysis/traits.hpp"
#include "passes/precision/patterns.hpp"

namespace netgraft::precision {
namespace {

using Steps = std::vector<PlannedNode*>;
using StepTest = bool (*)(const PlannedNode&);

bool is_light(const PlannedNode& step) {
  return step.role == Role::Moves || (step.role == Role::Computes && !squashes(*step.node));
}

/// A state that only passes through these is multiplied by some factor in each iteration.
bool is_homogeneous(const PlannedNode& step) {
  const bool is_plain_layer = step.role == Role::Multiplies && step.operands.size() == 2;
  return step.role == Role::Moves || is_plain_layer || step.node->is("Mul") || step.node->is("ReduceSum");
}

/// The steps that lie on a way from the state to its next value, on which all steps pass the test.
Steps cycle_through(const Plan& plan, const PlannedNode& carry, StepTest passes) {
  std::unordered_set<PlannedNode*> reached;
  for (Values waiting{carry.results[0]}; !waiting.empty();) {
    const Value* value = waiting.back();
    waiting.pop_back();
    for (const Use& use : value->uses()) {
      PlannedNode* reader = plan.reader(use);
      if (reader == nullptr || !passes(*reader) || !reached.insert(reader).second) continue;
      waiting.insert(waiting.end(), reader->results.begin(), reader->results.end());
    }
  }
  Steps cycle;
  for (Values waiting{carry.operand(1)}; !waiting.empty();) {
    PlannedNode* maker = plan.maker(waiting.back());
    waiting.pop_back();
    if (reached.erase(maker) == 0) continue;
    cycle.push_back(maker);
    for (size_t i = 0; i < maker->operands.size(); ++i) waiting.push_back(maker->operand(i));
  }
  return cycle;
}

/// Whether the step multiplies activations by each other.
bool is_product(const PlannedNode& step) {
  const Node& node = *step.node;
  if (node.is("Pow")) return true;
  const bool multiplies = node.is("Mul") || node.is("MatMul") || node.is("Einsum");
  return multiplies && std::ranges::none_of(node.inputs(), [](const Value* x) { return x->constant.has_value(); });
}

bool is_linear(const PlannedNode& step) {
  return step.role == Role::Moves ||
         (has_trait(*step.node, Trait::Averages) || step.node->is("Conv") || step.node->is("Div") ||
          step.node->is("Mul") || step.node->is("ReduceMean") || step.node->is("ReduceSum"));
}

/// The steps just before a value, as far back as they are linear or products, and the activations that they read.
struct Term {
  Steps steps;
  std::unordered_set<const Value*> sources;
};

Term term_before(const Plan& plan, Value* term, const std::unordered_set<const Value*>& ends = {}) {
  constexpr size_t kMostSteps = 8;
  Term found;
  Values waiting{term};
  for (size_t next = 0; next < waiting.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    const Value* value = waiting[next];
    if (value->constant || !found.sources.insert(value).second || ends.contains(value)) continue;
    PlannedNode* maker = plan.maker(value);
    if (maker == nullptr || found.steps.size() == kMostSteps || (!is_linear(*maker) && !is_product(*maker))) continue;
    found.steps.push_back(maker);
    for (size_t i = 0; i < maker->operands.size(); ++i) waiting.push_back(maker->operand(i));
  }
  return found;
}

}  // namespace

Steps steps_of_recurrence(const Plan& plan, PlannedNode& carry) {
  Steps steps = cycle_through(plan, carry, is_light);
  std::ranges::copy(cycle_through(plan, carry, is_homogeneous), std::back_inserter(steps));
  if (std::ranges::all_of(steps, [](const PlannedNode* step) { return step->role == Role::Moves; })) return {};
  steps.push_back(&carry);
  return steps;
}

Steps steps_of_variance(const Plan& plan, PlannedNode& difference) {
  if (difference.operands.size() != 2) return {};
  const Term left = term_before(plan, difference.operand(0));
  const Term right = term_before(plan, difference.operand(1), left.sources);
  const auto is_shared = [&](const Value* value) { return left.sources.contains(value); };
  if (std::ranges::none_of(right.sources, is_shared)) return {};
  Steps steps = term_before(plan, difference.operand(0), right.sources).steps;
  const auto has_product = [](const Steps& side) {
    return std::ranges::any_of(side, [](const PlannedNode* step) { return is_product(*step); });
  };
  if (!has_product(steps) || !has_product(right.steps)) return {};
  steps.insert(steps.end(), right.steps.begin(), right.steps.end());
  steps.push_back(&difference);
  return steps;
}

}  // namespace netgraft::precision
