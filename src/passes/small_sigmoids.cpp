#include "passes/small_sigmoids.hpp"

#include <algorithm>

#include "analysis/traits.hpp"
#include "builder/builder.hpp"

namespace netgraft {
namespace {

/// Through the nodes that guard a logarithm against 0, and those that move elements.
bool reaches_logarithm(const Value& value, int steps_left) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Node& node = *use.user;
    if (node.is("Log")) return true;
    const auto is_guard = [&](const Value* x) { return x == nullptr || x == &value || x->constant; };
    const bool guards = (node.is("Add") || node.is("Clip") || node.is("Max") || node.is("Min")) &&
                        std::ranges::all_of(node.inputs(), is_guard);
    const bool moves = use.index == 0 && (is_reshaping(node) || node.is("Transpose") || node.is("Slice"));
    return steps_left > 0 && (guards || moves) && reaches_logarithm(*node.output(), steps_left - 1);
  });
}

}  // namespace

void spell_out_sigmoids_before_logarithms(Model& model) {
  constexpr int kMostSteps = 4;
  for (Node* node : model.graph->all_nodes()) {
    if (!node->is("Sigmoid") || node->output()->dtype() != DType::Float32) continue;
    if (!reaches_logarithm(*node->output(), kMostSteps)) continue;
    Builder b = Builder::before(*node, model.opset());
    node->set_input(0, b.add(b.op("Exp", {b.op("Neg", {node->input(0)})}), b.real(1)));
    node->op = "Reciprocal";
  }
}

}  // namespace netgraft
