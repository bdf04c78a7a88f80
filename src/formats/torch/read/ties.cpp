#include "formats/torch/read/ties.hpp"

#include <algorithm>
#include <unordered_set>

#include "analysis/traits.hpp"
#include "ir/dim_parts.hpp"
#include "ir/sources.hpp"

namespace netgraft::torch {
namespace {

bool mentions(Dim size, Dim label) {
  if (size == label) return true;
  const auto parts = parts_of(size);
  return parts && (mentions(parts->left, label) || mentions(parts->right, label));
}

bool mentions(const Value& value, Dim label) {
  const auto has_label = [&](Dim size) { return mentions(size, label); };
  return (value.has_rank() && std::ranges::any_of(value.shape(), has_label)) ||
         (value.elements && std::ranges::any_of(*value.elements, has_label));
}

}  // namespace

Ties::Ties(const Graph& graph, const Values& results) {
  for (const Value* input : graph.inputs()) {
    if (!input->has_rank()) continue;
    for (const Dim label : input->shape()) {
      // Two axes of one input can't be told apart by their label.
      if (label.is_constant() || std::ranges::count(input->shape(), label) > 1) continue;
      origins_[input].push_back(members_.size());
      members_.emplace_back(input, label, members_.size());
    }
  }
  std::unordered_set<const Node*> needed;
  for (const Value* result : results)
    walk_back(*result, [&](const Value& value) { return needed.insert(value.producer()).second; });
  for (const Node* node : graph.all_nodes()) {
    const bool may_run = needed.contains(node) || &node->graph() != &graph;
    if (may_run && (node->is("Shape") || node->is("Size"))) measured_.push_back(node->input(0));
  }
  for (const Node* node : graph.nodes()) {
    if (!needed.contains(node)) continue;
    tie_operands(*node);
    pass_on(*node);
  }
}

bool Ties::is_measured(Dim size) {
  if (size.is_constant()) return false;
  const auto [entry, is_new] = is_measured_.try_emplace(size);
  const auto is_read = [&](const Member& member) {
    return mentions(size, member.label) &&
           std::ranges::any_of(measured_, [&](const Value* value) { return mentions(*value, member.label); });
  };
  if (is_new) entry->second = std::ranges::any_of(members_, is_read);
  return entry->second;
}

size_t Ties::root_of(size_t member) const {
  while (members_[member].parent != member) member = members_[member].parent;
  return member;
}

bool Ties::are_tied(const Value* one, const Value* other, Dim label) const {
  const auto group_of = [&](const Value* input) -> std::optional<size_t> {
    if (!origins_.contains(input)) return std::nullopt;
    for (const size_t member : origins_.at(input)) {
      if (members_[member].label == label) return root_of(member);
    }
    return std::nullopt;
  };
  return group_of(one).has_value() && group_of(one) == group_of(other);
}

/// The axes count from the end.
void Ties::tie(const Value* a, int64_t axis_of_a, const Value* b, int64_t axis_of_b) {
  if (-axis_of_a > a->rank() || -axis_of_b > b->rank() || a->dim(axis_of_a) != b->dim(axis_of_b)) return;
  for (const size_t one : origins_.at(a)) {
    for (const size_t other : origins_.at(b)) {
      const Dim label = members_[one].label;
      if (members_[other].label != label || !mentions(a->dim(axis_of_a), label)) continue;
      const size_t first = root_of(one);
      const size_t second = root_of(other);
      members_[std::max(first, second)].parent = std::min(first, second);
    }
  }
}

/// This is how transformers reads an attention mask: at each position of the tokens.
void Ties::tie_to_indices(const Value* data, const Value* indices) {
  if (!origins_.contains(data) || !origins_.contains(indices) || !data->has_rank() || !indices->has_rank()) return;
  for (int64_t axis = -data->rank(); axis < 0; ++axis) {
    for (int64_t other = -indices->rank(); other < -1; ++other) tie(data, axis, indices, other);
  }
}

void Ties::tie_operands(const Node& node) {
  if (node.is("GatherND")) return tie_to_indices(node.input(0), node.input(1));
  if (!is_broadcasting(node) && !node.is("Concat") && !node.is("MatMul")) return;
  const Value* previous = nullptr;
  for (const Value* operand : node.inputs()) {
    if (!origins_.contains(operand) || !operand->has_rank()) continue;
    for (int64_t axis = -operand->rank(); previous != nullptr && axis < 0; ++axis) {
      const bool is_joined = node.is("Concat") &&
                             normalize_axis(node.attributes.integer("axis"), operand->rank()) == operand->rank() + axis;
      if (is_joined || (node.is("MatMul") && axis >= -2)) continue;
      // A 1 would broadcast here, and code that reads the dimension could then get that 1.
      if (node.is("Concat") || !is_measured(operand->dim(axis))) tie(previous, axis, operand, axis);
    }
    if (previous != nullptr && node.is("MatMul")) tie(previous, -1, operand, operand->rank() > 1 ? -2 : -1);
    previous = operand;
  }
}

void Ties::pass_on(const Node& node) {
  for (const Value* output : node.outputs()) {
    std::vector<size_t> own;
    for (const Value* operand : node.inputs()) {
      if (!origins_.contains(operand)) continue;
      for (const size_t member : origins_.at(operand)) {
        const Dim label = members_[member].label;
        const bool is_known =
            std::ranges::any_of(own, [&](size_t earlier) { return members_[earlier].label == label; });
        if (!is_known && mentions(*output, label)) own.push_back(member);
      }
    }
    if (!own.empty()) origins_[output] = std::move(own);
  }
}

}  // namespace netgraft::torch
