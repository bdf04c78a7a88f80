#include "passes/precision/plan.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/equation.hpp"
#include "analysis/iteration.hpp"
#include "analysis/traits.hpp"
#include "onnx/schema.hpp"
#include "passes/precision/patterns.hpp"

namespace netgraft::precision {
namespace {

bool is_single(const Value* value) { return value != nullptr && value->dtype() == DType::Float32 && !value->omitted; }
bool is_untyped(const Value* value) {
  return value != nullptr && value->dtype() == DType::Undefined && !value->omitted;
}

/// Operands that ONNX types apart from the data, and that are sizes or positions.
bool is_parameter(const Node& node, size_t index) {
  if (node.is("OneHot")) return index < 2;
  return index > 0 && (node.is("Resize") || node.is("Upsample") || node.is("Dropout"));
}

/// Positions times frequencies are often written as a matrix product in which nothing is summed.
bool is_outer_product(const Node& node) {
  if (node.is("MatMul")) return node.input(0)->has_rank() && node.input(0)->rank() > 0 && node.input(0)->dim(-1) == 1;
  if (!node.is("Einsum")) return false;
  const Equation equation(node.attributes.text("equation"));
  return std::ranges::all_of(std::views::join(equation.operands),
                             [&](char label) { return equation.result.contains(label); });
}

Role role_of(const PlannedNode& step) {
  const Node& node = *step.node;
  if (step.results.empty()) return Role::Reads;
  if (step.operands.empty()) return Role::Makes;
  if (is_reshaping(node) ||
      (has_any_trait(node, {Trait::Copies, Trait::Merges}) || node.is("Cast") || node.is("ConcatFromSequence") ||
       node.is("Dropout") || node.is("OneHot") || node.is("SplitToSequence") || node.is("Trilu") ||
       node.is("ScatterElements") || node.is("ScatterND")) ||
      node.op.starts_with("Sequence") || node.op.starts_with("Optional")) {
    return Role::Moves;
  }
  if (is_elementwise(node) || is_reduction(node) || node.is("CumSum") || is_outer_product(node)) return Role::Computes;
  if ((has_trait(node, Trait::Normalizes) || node.is("Softmax") || node.is("LogSoftmax"))) return Role::Normalizes;
  return (has_any_trait(node, {Trait::Product, Trait::Recurrent}) || node.is("Attention") || node.is("DeformConv") ||
          node.is("Einsum"))
             ? Role::Multiplies
             : Role::Other;
}

/// Whether the types of the results follow from those of the operands, or from an attribute that can be rewritten.
bool can_be_retyped(const PlannedNode& step) {
  const Node& node = *step.node;
  if (!node.is_standard() || !node.regions().empty()) return false;
  if (std::ranges::any_of(node.inputs(), is_untyped) || std::ranges::any_of(node.outputs(), is_untyped)) return false;
  if (node.is("Cast") || node.is("ConstantOfShape") || node.is("SequenceEmpty")) return true;
  if (node.is("LayerNormalization") && step.results.size() > 1) return false;
  return !step.operands.empty() && !node.attributes.has("dtype") && !node.is("CastLike") && !node.is("BitCast");
}

/// How `graph` uses its output `index`.
Use returned(const Graph& graph, size_t index) {
  const auto uses = graph.outputs()[index]->uses();
  return *std::ranges::find_if(uses, [&](const Use& use) {
    return use.index == index && use.user->is_return() && &use.user->graph() == &graph;
  });
}

}  // namespace

bool takes_any_float(const Use& use) { return use.user->is("Shape") || use.user->is("Size") || use.user->is("Cast"); }

bool is_weighty(const Value& value) {
  constexpr uint64_t kSmallestWeights = 64 << 10;
  return value.constant && value.constant->byte_size() >= kSmallestWeights;
}

Plan::Plan(Graph& graph, int opset, const Format& chosen) : format(chosen), opset_(opset) {
  add_graph(graph);
  const auto is_pinned = [&](const Value* value) {
    if (value->type.is_tensor()) return false;
    return maker(value) == nullptr ||
           std::ranges::any_of(value->uses(), [&](const Use& use) { return reader(use) == nullptr; });
  };
  for (PlannedNode& step : steps) {
    if (!step.wide && !is_allowed(step, opset)) {
      if (is_allowed(step, kNewestOpset)) lacking.push_back(step.node);
      step.wide = true;
    }
    step.wide = step.wide || std::ranges::any_of(step.results, is_pinned);
    for (size_t i = 0; i < step.operands.size(); ++i) step.wide = step.wide || is_pinned(step.operand(i));
  }
  for (PlannedNode& step : steps) {
    if (!step.wide) continue;
    step.wide = false;
    widen(step);
  }
}

PlannedNode* Plan::maker(const Value* value) const {
  const auto found = makers_.find(value);
  return found == makers_.end() ? nullptr : found->second;
}

PlannedNode* Plan::reader(const Use& use) const {
  const auto found = readers_.find({use.user, use.index});
  return found == readers_.end() ? nullptr : found->second;
}

bool Plan::widen(PlannedNode& step) {
  if (step.wide) return false;
  for (std::vector<PlannedNode*> waiting{&step}; !waiting.empty();) {
    PlannedNode* next = waiting.back();
    waiting.pop_back();
    if (next == nullptr || next->wide) continue;
    next->wide = true;
    Values touched = next->results;
    for (size_t i = 0; i < next->operands.size(); ++i) touched.push_back(next->operand(i));
    for (const Value* value : touched) {
      if (value->type.is_tensor()) continue;
      waiting.push_back(maker(value));
      for (const Use& use : value->uses()) waiting.push_back(reader(use));
    }
  }
  return true;
}

PlannedNode& Plan::add(PlannedNode step) {
  PlannedNode& added = steps.emplace_back(std::move(step));
  for (const Use& use : added.operands) readers_[{use.user, use.index}] = &added;
  for (const Value* result : added.results) makers_[result] = &added;
  return added;
}

void Plan::add_graph(Graph& graph) {
  for (Node* node : graph.nodes()) {
    if (node->is("If")) {
      add_branches(*node);
    } else if (iterates(*node, opset_)) {
      add_iteration(*node);
    } else {
      for (const Region& region : node->regions()) add_graph(*region.graph);
      add_node(*node);
    }
  }
}

void Plan::add_node(Node& node) {
  if (node.is("Shape") || node.is("Size") || (node.is("Constant") && node.output()->constant)) return;
  PlannedNode step{.node = &node};
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (is_single(node.input(i)) && !is_parameter(node, i)) step.operands.emplace_back(&node, i);
  }
  std::ranges::copy_if(node.outputs(), std::back_inserter(step.results), is_single);
  if (step.operands.empty() && step.results.empty()) return;
  step.role = node.is_standard() ? role_of(step) : Role::Other;
  step.wide = !can_be_retyped(step);
  add(std::move(step));
}

void Plan::add_port(Node& node, Role role, std::vector<Use> operands, Values results) {
  const auto is_fed_single = [](const Use& use) { return is_single(use.user->input(use.index)); };
  if (!std::ranges::all_of(operands, is_fed_single) || !std::ranges::all_of(results, is_single)) return;
  add({.node = &node, .role = role, .operands = std::move(operands), .results = std::move(results)});
}

void Plan::add_branches(Node& node) {
  for (const Region& region : node.regions()) add_graph(*region.graph);
  for (size_t i = 0; i < node.output_count(); ++i) {
    std::vector<Use> operands;
    for (const Region& region : node.regions()) {
      if (i < region.graph->outputs().size()) operands.push_back(returned(*region.graph, i));
    }
    add_port(node, Role::Moves, std::move(operands), {node.output(i)});
  }
}

void Plan::add_iteration(Node& node) {
  const Iteration iteration(node);
  Graph& body = iteration.body;
  for (size_t i = 0; i < iteration.carried; ++i) {
    const size_t input = iteration.first_input + i;
    add_port(node, Role::Carries, {{&node, input}, returned(body, iteration.first_output + i)},
             {body.inputs()[input], node.output(i)});
  }
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (iteration.is_scanned(i)) add_port(node, Role::Moves, {{&node, i}}, {body.inputs()[i]});
  }
  add_graph(body);
  for (size_t i = iteration.carried; i < node.output_count(); ++i) {
    add_port(node, Role::Moves, {returned(body, iteration.first_output + i)}, {node.output(i)});
  }
}

bool Plan::is_allowed(const PlannedNode& step, int opset) const {
  const auto retype = [&](DType dtype) {
    for (size_t i = 0; i < step.operands.size(); ++i) step.operand(i)->type.dtype = dtype;
    for (Value* result : step.results) result->type.dtype = dtype;
  };
  retype(format.dtype);
  const bool allowed = !schema_violation(*step.node, opset);
  retype(DType::Float32);
  return allowed;
}

}  // namespace netgraft::precision
