#include "check/input_shapes.hpp"

#include <algorithm>

#include "analysis/infer.hpp"
#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "ir/copy_model.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

constexpr int64_t kLargestSize = 1 << 20;
constexpr size_t kMostConflicts = 256;

/// Pairs of sizes that must be equal. Their number and order don't depend on the sizes.
using Demands = std::vector<std::pair<Dim, Dim>>;

Demands broadcasting_demands(const Node& node) {
  Demands demands;
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    const Value& a = *node.input(i - 1);
    const Value& b = *node.input(i);
    for (int64_t axis = -1; axis >= -std::min(a.rank(), b.rank()); --axis)
      demands.emplace_back(a.dim(axis), b.dim(axis));
  }
  return demands;
}

Demands concat_demands(const Node& node) {
  Demands demands;
  const Value& first = *node.input(0);
  const int64_t joined = normalize_axis(node.attributes.integer("axis", 1), first.rank());
  for (const Value* x : node.inputs()) {
    for (int64_t axis = 0; axis < first.rank(); ++axis) {
      if (axis != joined) demands.emplace_back(x->dim(axis), first.dim(axis));
    }
  }
  return demands;
}

/// With a -1 in the target any multiple would do, but the usual meaning is that of flattening each sample.
Demands reshape_demands(const Node& node, bool& is_met) {
  const Value& x = *node.input(0);
  std::optional<std::vector<Dim>> target = elements_of(node.input(1));
  if (!target) return {};
  for (int64_t axis = 0; axis < std::min(std::ssize(*target), x.rank()); ++axis) {
    if ((*target)[axis] == 0 && !node.attributes.flag("allowzero")) (*target)[axis] = x.dim(axis);
  }
  const bool infers_batch = !target->empty() && target->front() == -1 && x.rank() > 1;
  if (std::erase(*target, Dim(-1)) == 0) return {{product(x.shape()), product(*target)}};
  const Dim count = product(x.shape());
  const Dim row = product(*target);
  is_met = !count.is_constant() || row.constant().value_or(0) <= 0 || count.value() % row.value() == 0;
  return {{infers_batch ? product(std::span(x.shape()).subspan(1)) : count, row}};
}

Demands recurrent_demands(const Node& node) {
  const Value& x = *node.input(0);
  const Value& weights = *node.required_input(1);
  Demands demands{{x.dim(2), weights.dim(2)}};
  const bool is_batch_first = node.attributes.flag("layout");
  for (const Value* state : {node.input(5), node.input(6)}) {
    if (state == nullptr) continue;
    demands.emplace_back(state->dim(is_batch_first ? 1 : 0), weights.dim(0));
    demands.emplace_back(state->dim(is_batch_first ? 0 : 1), x.dim(is_batch_first ? 0 : 1));
    demands.emplace_back(state->dim(2), node.required_input(2)->dim(2));
  }
  return demands;
}

Demands layer_demands(const Node& node) {
  const Value& x = *node.input(0);
  const Value& weights = *node.input(1);
  const Attributes& attributes = node.attributes;
  if (node.is("MatMul")) return {{x.dim(-1), weights.dim(weights.rank() == 1 ? 0 : -2)}};
  if (node.is("Gemm"))
    return {{x.dim(attributes.flag("transA") ? 0 : 1), weights.dim(attributes.flag("transB") ? 1 : 0)}};
  if (node.is("Conv")) return {{x.dim(1), weights.dim(1) * attributes.integer("group", 1)}};
  if (node.is("ConvTranspose") || node.is("BatchNormalization") || node.is("InstanceNormalization"))
    return {{x.dim(1), weights.dim(0)}};
  if (node.is("LayerNormalization") || node.is("RMSNormalization")) return {{x.dim(-1), weights.dim(-1)}};
  if (node.is("LSTM") || node.is("GRU") || node.is("RNN")) return recurrent_demands(node);
  return {};
}

/// `is_met` is set if the node runs whether or not they are equal.
Demands demands_of(const Node& node, bool& is_met) {
  const auto lacks_rank = [](const Value* x) { return x != nullptr && !(x->type.is_tensor() && x->has_rank()); };
  if (node.input(0) == nullptr || std::ranges::any_of(node.inputs(), lacks_rank)) return {};
  if (is_broadcasting(node)) return broadcasting_demands(node);
  if (node.is("Concat")) return concat_demands(node);
  if (node.is("Reshape")) return reshape_demands(node, is_met);
  Demands demands;
  if (node.is("Squeeze")) {
    for (const int64_t axis : list_operand(node, "axes", 1).value_or(Ints()))
      demands.emplace_back(node.input(0)->dim(axis), 1);
  } else if (node.is("Split")) {
    Dim total = 0;
    for (const int64_t size : list_operand(node, "split", 1).value_or(Ints())) total = total + size;
    if (total != 0) demands.emplace_back(node.input(0)->dim(node.attributes.integer("axis", 0)), total);
  } else if (node.input(1) != nullptr) {
    demands = layer_demands(node);
  }
  return demands;
}

std::optional<int64_t> excess_of(const std::pair<Dim, Dim>& demand) {
  return (demand.first - demand.second).constant();
}

}  // namespace

InputShapes::InputShapes(const Model& model, int64_t batch, int64_t size)
    : model_(copy_model(model)), inputs_(required_inputs(*model_.graph)) {
  const bool has_dynamic_batch = std::ranges::any_of(
      inputs_, [](const Value* x) { return x->has_rank() && x->rank() > 0 && !x->dim(0).is_constant(); });
  for (const Value* input : inputs_) {
    declared_.push_back(input->type.fixed_shape() ? std::nullopt : input->type.shape);
    const Shape shape = declared_.back().value_or(Shape());
    // A recurrent layer's state is [layers, batch, units].
    const bool is_state = has_dynamic_batch && shape.size() == 3 && shape[0].is_constant() && shape[2].is_constant();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim dimension = shape[axis];
      const bool is_batch = axis == (is_state ? 1 : 0);
      if (dimension.is_constant()) continue;
      const auto known = std::ranges::find(variables_, dimension, &Variable::dimension);
      if (known == variables_.end()) {
        variables_.push_back({dimension, is_batch ? batch : size, is_batch});
      } else if (is_batch) {
        *known = {dimension, batch, true};
      }
    }
  }
}

Shape InputShapes::shape_of(size_t input) const {
  Shape shape = *declared_[input];
  for (Dim& size : shape) {
    if (!size.is_constant()) size = std::ranges::find(variables_, size, &Variable::dimension)->size;
  }
  return shape;
}

std::vector<TensorSpec> InputShapes::specs() const {
  std::vector<TensorSpec> specs(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (declared_[i]) specs[i].shape = shape_of(i);
  }
  return specs;
}

bool InputShapes::infer(const Node* last, std::optional<Conflict>& conflict) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (declared_[i]) inputs_[i]->type.shape = shape_of(i);
  }
  try {
    for (Node* node = model_.graph->first(); node != nullptr && node != last; node = node->next()) {
      if (!node->is_standard() || !node->regions().empty()) continue;
      bool is_met = false;
      const Demands demands = demands_of(*node, is_met);
      for (size_t i = 0; i < demands.size() && !is_met && last == nullptr; ++i) {
        const bool broadcasts = is_broadcasting(*node) && (demands[i].first == 1 || demands[i].second == 1);
        const int64_t excess = excess_of(demands[i]).value_or(0);
        if (excess == 0 || broadcasts) continue;
        conflict = {node, i, excess};
        return true;
      }
      for (Value* y : node->outputs()) {
        y->type.shape.reset();
        y->elements.reset();
      }
      infer_node(*node, model_.opset());
    }
  } catch (const Error& error) {
    log::trace("These sizes don't suit the model: {}", error.what());
    return false;
  }
  return true;
}

std::optional<int64_t> InputShapes::excess_with(const Conflict& conflict, const std::vector<size_t>& variables,
                                                int64_t size) {
  const std::vector<Variable> before = variables_;
  for (const size_t variable : variables) variables_[variable].size = size;
  std::optional<Conflict> unused;
  const bool gets_there = infer(conflict.node, unused);
  variables_ = before;
  bool is_met = false;
  const Demands demands = gets_there ? demands_of(*conflict.node, is_met) : Demands();
  return conflict.demand < demands.size() ? excess_of(demands[conflict.demand]) : std::nullopt;
}

/// The excess rises or falls steadily with the size, so bisection finds where it is 0.
bool InputShapes::solve(const Conflict& conflict, const std::vector<size_t>& variables) {
  const int64_t start = variables_[variables[0]].size;
  const auto at_start = excess_with(conflict, variables, start);
  const auto further = excess_with(conflict, variables, (start * 2) + 64);
  if (!at_start || !further || at_start == further) return false;
  const bool rises = further > at_start;
  // A size at which an earlier node fails counts as too small, as it is for a convolution.
  const auto is_too_small = [&](int64_t size) {
    const auto excess = excess_with(conflict, variables, size);
    return !excess || (rises ? *excess < 0 : *excess > 0);
  };
  int64_t too_small = 0;
  int64_t enough = start;
  for (; enough <= kLargestSize && is_too_small(enough); enough *= 2) too_small = enough;
  while (enough - too_small > 1) {
    const int64_t middle = (too_small + enough) / 2;
    if (is_too_small(middle)) {
      too_small = middle;
    } else {
      enough = middle;
    }
  }
  // Strides let several sizes give one result. The largest is the roundest, and the likeliest to suit later nodes.
  if (excess_with(conflict, variables, enough) != 0) return false;
  for (int64_t step = 32; step > 0; step /= 2) {
    if (excess_with(conflict, variables, enough + step) == 0) enough += step;
  }
  for (const size_t variable : variables) variables_[variable].size = enough;
  return true;
}

bool InputShapes::resolve_conflict() {
  std::optional<Conflict> conflict;
  if (++resolved_ > kMostConflicts || !infer(nullptr, conflict) || !conflict) return false;
  std::vector<size_t> inner;
  std::vector<size_t> batches;
  std::vector<size_t> tied;
  for (size_t i = 0; i < variables_.size(); ++i) {
    const auto excess = excess_with(*conflict, {i}, (variables_[i].size * 2) + 64);
    if (!excess && !variables_[i].is_batch) tied.push_back(i);
    if (excess && excess != conflict->excess) (variables_[i].is_batch ? batches : inner).push_back(i);
  }
  // A height and a width are tried as a square first, and the batch is the last to give way.
  std::vector<std::vector<size_t>> choices;
  if (inner.size() > 1) choices.push_back(inner);
  for (const size_t variable : inner) choices.push_back({variable});
  // Earlier nodes may need some variables to be equal, which then can only move together.
  for (const size_t variable : tied) {
    std::vector<size_t> equal = tied;
    std::erase_if(equal, [&](size_t other) { return variables_[other].size != variables_[variable].size; });
    if (equal.size() > 1 && equal[0] == variable) choices.push_back(equal);
  }
  for (const size_t variable : batches) choices.push_back({variable});
  return std::ranges::any_of(choices, [&](const auto& variables) { return solve(*conflict, variables); });
}

}  // namespace netgraft
