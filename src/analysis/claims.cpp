#include "analysis/claims.hpp"

#include <algorithm>

#include "analysis/infer.hpp"
#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "ir/dim_parts.hpp"
#include "onnx/schema.hpp"

namespace netgraft {
namespace {

constexpr int kMostRounds = 8;

/// The results of nodes whose types inference leaves as the file states them.
Values claimed_values(const Graph& graph) {
  Values values;
  for (const Node* node : graph.all_nodes()) {
    if (node->is_standard() && (is_elementwise(*node) || is_standard_operator(node->op))) continue;
    std::ranges::copy_if(node->outputs(), std::back_inserter(values), &Value::has_rank);
  }
  return values;
}

/// A fixed shape after dynamic operands is what is left when somebody frees an input of an exported model.
bool looks_stale(const Value& value) {
  const auto is_dynamic = [](const Value* x) { return x != nullptr && x->has_rank() && !x->type.fixed_shape(); };
  const Node& node = *value.producer();
  return value.type.fixed_shape() && std::ranges::any_of(node.inputs(), is_dynamic);
}

Dim combine(DimParts::Operation operation, Dim left, Dim right) {
  using enum DimParts::Operation;
  switch (operation) {
    case Add:
      return left + right;
    case Sub:
      return left - right;
    case Mul:
      return left * right;
    case FloorDiv:
      return floor_div(left, right);
    case Min:
      return minimum(left, right);
    case Max:
      return maximum(left, right);
    case Broadcast:
      return left.is_constant() && right.is_constant() ? maximum(left, right) : broadcast(left, right);
  }
  std::unreachable();
}

/// Gives each input symbols of its own, and joins those of one label again where the graph needs them to be equal.
class Labels {
 public:
  explicit Labels(Graph& graph) : graph_(graph) {
    std::unordered_map<Dim, const Value*, DimHash> first_holder;
    for (Value* input : graph.inputs()) {
      if (!input->has_rank()) continue;
      std::unordered_map<Dim, Dim, DimHash> own;
      for (Dim& size : *input->type.shape) {
        if (size.is_constant() || !size.is_named() || parts_of(size)) continue;
        const Dim label = Dim::named(size.to_string());
        size = label;
        if (first_holder.try_emplace(label, input).first->second != input) {
          if (!own.contains(label)) own[label] = namesake_of(label);
          size = own[label];
        }
        label_of_[size] = label;
      }
    }
    apart_ = label_of_.size() - first_holder.size();
  }

  bool are_apart() const { return apart_ > 0; }

  /// Returns whether any were joined. A region may never run, so only the main graph counts.
  bool join_where_they_meet() {
    const size_t before = apart_;
    for (const Node* node : graph_.nodes()) visit(*node);
    for (Value* input : graph_.inputs()) {
      if (!input->has_rank()) continue;
      for (Dim& size : *input->type.shape) size = leader_of(size);
    }
    return apart_ < before;
  }

 private:
  void visit(const Node& node) {
    const auto has_rank = [](const Value* x) { return x != nullptr && x->has_rank(); };
    Values operands;
    std::ranges::copy_if(node.inputs(), std::back_inserter(operands), has_rank);
    if (operands.size() < 2 || !node.is_standard()) return;
    const Shape& first = operands[0]->shape();
    const Shape& second = operands[1]->shape();
    // Broadcasting proves nothing, since either dimension may be 1.
    if (node.op == "Concat" && !first.empty()) {
      Shape others = first;
      others[normalize_axis(node.attributes.integer("axis"), std::ssize(first))] = 0;
      for (const Value* operand : operands) meet(others, operand->shape());
    } else if (node.op == "MatMul" && first.size() >= 2 && second.size() >= 2) {
      meet({first.back()}, {second[second.size() - 2]});
    }
  }

  /// Aligned at their ends, as in broadcasting.
  void meet(const Shape& left, const Shape& right) {
    for (size_t back = 1; back <= std::min(left.size(), right.size()); ++back) {
      const Dim one = left[left.size() - back];
      const Dim other = right[right.size() - back];
      if (one == other || one.is_constant() || other.is_constant()) continue;
      Shape symbols;
      if (labelled(one, symbols) != labelled(other, symbols)) continue;
      for (const Dim symbol : symbols) {
        const auto has_its_label = [&](Dim earlier) { return label_of_.at(earlier) == label_of_.at(symbol); };
        join(*std::ranges::find_if(symbols, has_its_label), symbol);
      }
    }
  }

  /// What the dimension would be if the labels held. Adds the inputs' symbols in it to `symbols`.
  Dim labelled(Dim size, Shape& symbols) const {
    if (const auto parts = parts_of(size)) {
      const Dim left = labelled(parts->left, symbols);
      return combine(parts->operation, left, labelled(parts->right, symbols));
    }
    const auto found = label_of_.find(size);
    if (found == label_of_.end()) return size;
    symbols.push_back(size);
    return found->second;
  }

  Dim leader_of(Dim symbol) const {
    while (joined_to_.contains(symbol)) symbol = joined_to_.at(symbol);
    return symbol;
  }

  void join(Dim one, Dim other) {
    one = leader_of(one);
    other = leader_of(other);
    if (one == other) return;
    // The label itself leads, so that the shapes declared for the outputs still speak of it.
    if (other == label_of_.at(other)) std::swap(one, other);
    joined_to_[other] = one;
    --apart_;
  }

  Graph& graph_;
  std::unordered_map<Dim, Dim, DimHash> label_of_;
  std::unordered_map<Dim, Dim, DimHash> joined_to_;
  size_t apart_ = 0;
};

}  // namespace

StatedShapes infer_without_claims(Model& model) {
  StatedShapes stated;
  Values claimed = claimed_values(*model.graph);
  for (const Value* value : claimed) {
    if (looks_stale(*value)) continue;
    // Two regions may use one name for different tensors.
    const auto [entry, is_new] = stated.try_emplace(value->name, value->shape());
    if (!is_new) entry->second.clear();
  }
  for (const Function& function : model.functions)
    std::ranges::copy(claimed_values(*function.body), std::back_inserter(claimed));
  const auto infer = [&] {
    for (Value* value : claimed) value->type.shape = unknown_shape(value->rank());
    infer_model(model);
  };

  Labels labels(*model.graph);
  if (!claimed.empty() || labels.are_apart()) infer();
  for (int round = 0; round < kMostRounds && labels.are_apart() && labels.join_where_they_meet(); ++round) infer();
  return stated;
}

bool infer_with_labels(Model& model) {
  bool changed = false;
  for (Value* input : model.graph->inputs()) {
    if (!input->has_rank()) continue;
    for (Dim& size : *input->type.shape) {
      if (size.is_constant() || !size.is_named() || parts_of(size)) continue;
      const Dim label = Dim::named(size.to_string());
      changed = std::exchange(size, label) != label || changed;
    }
  }
  if (changed) infer_model(model);
  return changed;
}

void restore_stated_shapes(Graph& graph, const StatedShapes& stated) {
  if (stated.empty()) return;
  for (Value* value : claimed_values(graph)) {
    const auto found = stated.find(value->name);
    if (found == stated.end() || found->second.size() != value->shape().size()) continue;
    for (size_t axis = 0; axis < found->second.size(); ++axis) {
      Dim& size = (*value->type.shape)[axis];
      if (!size.is_named() && found->second[axis].is_constant()) size = found->second[axis];
    }
  }
}

}  // namespace netgraft
