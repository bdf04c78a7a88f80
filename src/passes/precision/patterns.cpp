#include "passes/precision/patterns.hpp"

#include <algorithm>

#include "analysis/traits.hpp"

namespace netgraft::precision {

bool squashes(const Node& node) { return has_trait(node, Trait::Bounded); }

bool explodes(const Node& node) { return has_trait(node, Trait::Explodes); }

bool explodes_inside(const Node& node) { return has_trait(node, Trait::ExplodesInside); }

const Value* before_rearranging(const Value* value) {
  while (value->producer() != nullptr && (is_reshaping(*value->producer()) || value->producer()->is("Transpose"))) {
    value = value->producer()->input(0);
  }
  return value;
}

bool are_twins(const Value* a, const Value* b) {
  a = before_rearranging(a);
  b = before_rearranging(b);
  const Node* first = a->produced_by("Sub");
  const Node* second = b->produced_by("Sub");
  return a == b || (first != nullptr && second != nullptr && first->inputs() == second->inputs());
}

bool averages(const Node& node) { return node.is("ReduceMean") || node.is("GlobalAveragePool"); }

bool accumulates(const PlannedNode& step) {
  if (step.role != Role::Carries) return false;
  const Value* next = step.operand(1);
  while (const Node* identity = next->produced_by("Identity")) next = identity->input(0);
  const Node* sum = next->producer();
  return sum != nullptr && (sum->is("Add") || sum->is("Sub") || sum->is("Sum")) &&
         std::ranges::contains(sum->inputs(), step.results[0]);
}

bool is_bias(const Use& use) {
  return use.index == 2 && (use.user->is("Conv") || use.user->is("ConvTranspose") || use.user->is("Gemm"));
}

}  // namespace netgraft::precision
