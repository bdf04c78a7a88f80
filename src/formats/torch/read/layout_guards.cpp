#include "formats/torch/read/layout_guards.hpp"

#include <algorithm>
#include <ranges>

#include "formats/torch/read/guards.hpp"

namespace netgraft::torch {

LayoutGuards::LayoutGuards(const Json& graph) { read_graph(graph); }

void LayoutGuards::read_graph(const Json& graph) {
  std::map<std::string, Dim> parsed;
  std::map<std::string, Shape> shapes;
  for (const auto& [name, meta] : graph.at("tensor_values").items()) {
    for (const Json& size : meta.at("sizes")) {
      if (size.contains("as_int")) {
        shapes[name].emplace_back(size.at("as_int").get<int64_t>());
        continue;
      }
      const auto [entry, is_new] = parsed.try_emplace(size.at("as_expr").at("expr_str").get<std::string>());
      if (is_new) entry->second = dim_of(stated_size(size));
      shapes[name].push_back(entry->second);
      dimensions_.insert(entry->second);
    }
  }
  for (const Json& node : graph.at("nodes")) read_node(node, shapes);
}

void LayoutGuards::read_node(const Json& node, const std::map<std::string, Shape>& shapes) {
  const Json& inputs = node.at("inputs");
  for (const Json& input : inputs) {
    if (input.at("arg").contains("as_graph")) read_graph(input.at("arg").at("as_graph").at("graph"));
  }
  const std::string target = node.at("target");
  const bool is_slice = target.starts_with("torch.ops.aten.slice.") || target.starts_with("torch.ops.aten.narrow.");
  if (!is_slice && !target.starts_with("torch.ops.aten.squeeze")) return;
  const auto operand = shapes.find(name_in(inputs.at(0).at("arg")));
  const auto result = shapes.find(name_in(node.at("outputs").at(0)));
  if (operand == shapes.end() || result == shapes.end()) return;
  if (is_slice) {
    for (const auto& [whole, part] : std::views::zip(operand->second, result->second)) {
      if (whole != part) cut_off_.insert(whole - part);
    }
    return;
  }
  const Shape& shape = operand->second;
  const Json named = inputs.size() > 1 ? chosen(inputs[1].at("arg")).second : Json(axis_range(0, std::ssize(shape)));
  for (const Json& axis : named) squeezed_.insert(shape[normalize_axis(axis.get<int64_t>(), std::ssize(shape))]);
}

/// Strides are products of dimensions, in which 0 counts as 1.
bool LayoutGuards::is_made_of_dimensions(const Formula& formula) const {
  const Dim size = dim_of(formula);
  if (size.is_constant() || dimensions_.contains(size)) return !squeezed_.contains(size) || size.is_constant();
  const auto is_factor = [&](const Formula& operand) { return is_made_of_dimensions(operand); };
  return (formula.is("*") || formula.is("max")) && std::ranges::all_of(formula.operands, is_factor);
}

bool LayoutGuards::includes(const Formula& guard) const {
  if (!guard.is("!=") || guard.operands.size() != 2) return false;
  const Dim left = dim_of(guard.operands[0]);
  const Dim right = dim_of(guard.operands[1]);
  if (left.is_constant() && right.is_constant()) return false;
  if (left != 1 && right != 1) return cut_off_.contains(left - right) || cut_off_.contains(right - left);
  // Operators don't ask this of an input's own dimension, so the module's code did.
  const Formula& size = guard.operands[right == 1 ? 0 : 1];
  return size.form != Formula::Form::Symbol && is_made_of_dimensions(size);
}

}  // namespace netgraft::torch
