// Attention divides the product of Q and K by the root of their length. In float16 that comes too late.
#include <algorithm>
#include <cmath>

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "passes/precision/plan.hpp"

namespace netgraft::precision {
namespace {

/// A node that multiplies one of its operands by a number.
struct Scaling {
  size_t operand;
  double factor;
};

std::optional<Scaling> scaling_of(const Node& node) {
  if ((!node.is("Mul") && !node.is("Div")) || node.output()->dtype() != DType::Float32) return std::nullopt;
  const size_t operand = node.is("Mul") && node.input(0)->constant ? 1 : 0;
  const Value* x = node.input(operand);
  const Value* scale = node.input(1 - operand);
  const auto number = constant_scalar(scale);
  // A scale of a higher rank would also reshape.
  if (!number || (scale->rank() > 0 && (!x->has_rank() || scale->rank() > x->rank()))) return std::nullopt;
  return Scaling{operand, node.is("Mul") ? *number : 1 / *number};
}

/// The product of two activations and then the nodes that rearrange it into `value`, if nothing else reads any of them.
std::vector<Node*> product_behind(const Value* value) {
  std::vector<Node*> nodes;
  for (; value->has_one_use() && value->producer() != nullptr; value = value->producer()->input(0)) {
    Node* node = nodes.emplace_back(value->producer());
    if (is_reshaping(*node) || node->is("Transpose")) continue;
    const bool multiplies = (node->is("MatMul") || node->is("Einsum")) && node->inputs().size() == 2;
    if (!multiplies || node->input(0)->constant || node->input(1)->constant) break;
    std::ranges::reverse(nodes);
    return nodes;
  }
  return {};
}

void scale_operand(Node& product, size_t index, double factor, const Node& scaling) {
  Graph& graph = product.graph();
  Value* x = product.input(index);
  Node* scaled = graph.add_node("Mul", {x, graph.add_constant(Tensor::scalar(DType::Float32, factor))}, 1, &product);
  scaled->origin = scaling.origin;
  scaled->output()->type = x->type;
  product.set_input(index, scaled->output());
}

}  // namespace

void scale_before_products(Graph& graph, const std::function<bool(const Node&)>& may_change) {
  // A smaller factor could make one operand underflow, so the two share it.
  constexpr double kLeastForOne = 1.0 / 32;
  for (Node* node : graph.all_nodes()) {
    const auto scaling = scaling_of(*node);
    if (!scaling || !std::isnormal(scaling->factor) || std::abs(scaling->factor) >= 1) continue;
    Value* unscaled = node->input(scaling->operand);
    const std::vector<Node*> path = product_behind(unscaled);
    const auto is_free = [&](const Node* other) { return may_change(*other); };
    if (path.empty() || !is_free(node) || !std::ranges::all_of(path, is_free)) continue;

    const double size = std::abs(scaling->factor);
    const double second = size < kLeastForOne ? std::exp2(std::ceil(std::log2(size) / 2)) : 1;
    scale_operand(*path[0], 0, scaling->factor / second, *node);
    if (second != 1) scale_operand(*path[0], 1, second, *node);
    // Tensors are compared with the source's by name, and these no longer hold what theirs stood for.
    for (const Node* changed : path) changed->output()->name.clear();
    unscaled->name = node->output()->name;
    node->output()->replace_uses_with(unscaled);
    node->graph().erase(*node);
  }
  graph.free_erased();
}

}  // namespace netgraft::precision
