#include "formats/tflite/write/stored_operands.hpp"

#include <cmath>

#include "analysis/kernels/kernels.hpp"
#include "analysis/rounding.hpp"
#include "analysis/traits.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "ir/edit.hpp"
#include "runtime/session.hpp"

namespace netgraft::tflite {
namespace {

/// Of a node whose operands are all constants, which the simplifier doesn't fold.
Tensor evaluated(const Node& node) {
  Model model;
  model.opsets.set("", kLoweringOpset - 2);
  ValueMap map;
  for (const Value* x : node.inputs()) {
    if (x != nullptr) map[x] = model.graph->add_constant(*x->constant);
  }
  Node& copy = *clone_node(node, *model.graph, nullptr, map);
  copy.attributes.erase("precision");
  if (copy.is("DequantizeLinear")) copy.attributes.erase("output_dtype");
  model.graph->add_output(copy.output(), {.name = "y"});
  return converted(Session(model).run({}).at(0).second, node.output()->dtype());
}

/// The simplifier leaves a small constant that two nodes read as it is. The GPU takes no node without a real operand.
Value* folded(Builder& b, const Node& node) {
  constexpr uint64_t kLargestCopy = 4 << 20;
  Values copies;
  for (const Value* x : node.inputs()) {
    if (x != nullptr && x->constant->byte_size() > kLargestCopy) return nullptr;
    copies.push_back(x != nullptr ? b.constant(*x->constant) : nullptr);
  }
  Value* result = b.op(node.op, copies, node.attributes);
  return result->constant ? result : nullptr;
}

Value* settled(Node& node, Builder& b) {
  const bool is_constant =
      std::ranges::all_of(node.inputs(), [](const Value* x) { return x == nullptr || x->constant; });
  if (node.is("Cast") && is_constant && is_arithmetic(node.input(0)->dtype()) && is_arithmetic(node.output()->dtype()))
    return b.constant(converted(*node.input(0)->constant, node.output()->dtype()));
  if (is_quantization(node) && is_constant && is_arithmetic(node.output()->dtype()) &&
      (node.is("QuantizeLinear") || !stated_scales(node)))
    return b.constant(evaluated(node));
  if (is_constant && node.regions().empty()) return folded(b, node);
  const Node* dequantizer = node.input(0) != nullptr ? node.input(0)->produced_by("DequantizeLinear") : nullptr;
  if (node.is("Transpose") && dequantizer != nullptr && dequantizer->input(0)->constant && stated_scales(*dequantizer))
    return transposed_weights(b, node.input(0), *permutation_of(node));
  return nullptr;
}

/// The GPU fills channels up to fours with zeros, divides those too, and a convolution then spreads the NaN.
Value* as_product(Builder& b, const Node& division) {
  const Value* divisors = division.input(1);
  if (!divisors->constant || divisors->dtype() != DType::Float32 || divisors->constant->count() == 1) return nullptr;
  Reals factors = divisors->constant->reals();
  for (double& factor : factors) factor = 1 / factor;
  if (!std::ranges::all_of(factors, [](double factor) { return std::isnormal(static_cast<float>(factor)); }))
    return nullptr;
  return b.mul(division.input(0), b.constant(Tensor::of_reals(DType::Float32, divisors->constant->shape(), factors)));
}

/// The real numbers that `codes` stand for, moved as the codes were.
Value* reals_of(Builder& b, Value* codes, const Node& dequantizer, int depth = 0) {
  constexpr int kLongestChain = 16;
  Node* mover = codes->producer();
  const bool moves =
      mover != nullptr && mover->output_count() == 1 && depth < kLongestChain && &mover->graph() == &b.graph() &&
      (mover->is("MaxPool") ||
       (has_any_trait(*mover, {Trait::Reshapes, Trait::Copies}) && !mover->is("Pad") && !mover->is("Trilu")));
  Values operands = moves ? mover->inputs() : dequantizer.inputs();
  operands[0] = moves ? reals_of(b, mover->input(0), dequantizer, depth + 1) : codes;
  return moves ? b.op(mover->op, operands, mover->attributes) : b.op(dequantizer.op, operands);
}

}  // namespace

void settle_stored_operands(Graph& graph) {
  const Sensitivity sensitivity(graph);
  for (Node* node : graph.all_nodes()) {
    if (node->output_count() != 1 || !node->is_standard()) continue;
    Builder b = Builder::before(*node, kLoweringOpset);
    Value* result = settled(*node, b);
    if (result == nullptr && node->is("Div") && sensitivity.may_move(node->output())) result = as_product(b, *node);
    const bool reads_moved_codes = node->is("DequantizeLinear") && node->input(0)->producer() != nullptr &&
                                   node->input(0)->produced_by("QuantizeLinear") == nullptr;
    if (reads_moved_codes && node->output()->dtype() == DType::Float32 && stated_scales(*node) &&
        stated_scales(*node)->is_uniform())
      result = reals_of(b, node->input(0), *node);
    if (result != nullptr) hand_over(node->output(), result);
  }
  erase_dead_code(graph);
}

}  // namespace netgraft::tflite
