#include "formats/onnx/write/head_order.hpp"

#include "analysis/kernels/kernels.hpp"
#include "analysis/operands.hpp"
#include "analysis/rounding.hpp"
#include "analysis/runtime_operators.hpp"
#include "builder/builder.hpp"
#include "builder/indexing.hpp"
#include "ir/edit.hpp"
#include "passes/rewrites/patterns.hpp"

namespace netgraft {
namespace {

/// Channels that lie as [outer, inner, size], and are to lie as [inner, outer, size].
struct HeadSwap {
  int64_t outer;
  int64_t inner;
  int64_t size;

  bool fits(const Value* x) const { return x->has_rank() && x->rank() > 0 && x->dim(-1) == outer * inner * size; }
};

bool is_own_float_weight(const Value* x, int64_t rank) {
  return x->constant && x->producer() == nullptr && x->has_one_use() && x->rank() == rank &&
         x->dtype() == DType::Float32;
}

Tensor with_heads_swapped(const Tensor& weights, int64_t axis, const HeadSwap& swap) {
  // Whoever transposes it again then gets it for nothing.
  if (const auto original = weights.untransposed())
    return transposed(with_heads_swapped(*original, 1 - axis, swap), {1, 0});
  const int64_t rows = axis == 0 ? 1 : weights.shape()[0];
  const Ints parts{rows, swap.outer, swap.inner, weights.count() / (rows * swap.outer * swap.inner)};
  return transposed(weights.reshaped(parts), {0, 2, 1, 3}).reshaped(weights.shape());
}

void swap_heads(Value* weights, int64_t axis, const HeadSwap& swap) {
  weights->constant = with_heads_swapped(*weights->constant, axis, swap);
}

/// It no longer holds what the source has under its name.
void rename(Value* x) {
  if (!x->name.empty()) x->name += "/regrouped";
}

bool rotates_each_head(const Node& node, const HeadSwap& swap) {
  if (!is_runtime_operator(node) || node.op != "RotaryEmbedding" || !node.attributes.empty()) return false;
  const Value* cosines = node.required_input(2);
  return cosines->has_rank() && cosines->rank() == 2 && cosines->dim(1) * 2 == swap.size;
}

/// Changes nothing unless `x` comes from a projection, by way of a bias or a rotation at most.
bool swap_in_projection(Value* x, const HeadSwap& swap, int steps_left = 3) {
  const Node* node = x->producer();
  if (node == nullptr || steps_left == 0 || reader_of_elements(x) == nullptr || !swap.fits(x)) return false;
  const size_t bias = node->is("Add") && node->input(0)->constant ? 0 : 1;
  if (node->is("MatMul") && is_own_float_weight(node->input(1), 2)) {
    swap_heads(node->input(1), 1, swap);
  } else if (node->is("Add") && is_own_float_weight(node->input(bias), 1) && swap.fits(node->input(bias))) {
    if (!swap_in_projection(node->input(1 - bias), swap, steps_left - 1)) return false;
    swap_heads(node->input(bias), 0, swap);
  } else if (!rotates_each_head(*node, swap) || !swap_in_projection(node->input(0), swap, steps_left - 1)) {
    return false;
  }
  rename(x);
  return true;
}

bool scales_rows(const Node& node, const Value* x) {
  if (!node.is("Mul")) return false;
  const Value* factor = node.input(node.input(0) == x ? 1 : 0);
  return factor->has_rank() && (factor->rank() == 0 || factor->dim(-1) == 1);
}

/// Changes nothing unless `x` goes to a projection, by way of a factor for each row at most.
bool undo_swap_in_projection(Value* x, const HeadSwap& swap, const Sensitivity& sensitivity, int steps_left = 2) {
  const Node* node = reader_of_elements(x);
  if (node == nullptr || steps_left == 0 || !swap.fits(x)) return false;
  // The terms of its sums change places.
  if (node->is("MatMul") && is_own_float_weight(node->input(1), 2) && sensitivity.may_move(node->output())) {
    swap_heads(node->input(1), 0, {swap.inner, swap.outer, swap.size});
  } else if (!scales_rows(*node, x) || !undo_swap_in_projection(node->output(), swap, sensitivity, steps_left - 1)) {
    return false;
  }
  rename(x);
  return true;
}

std::optional<HeadSwap> head_swap_at(const Node& node) {
  if (!node.is("Transpose") || !node.input(0)->has_rank() || permutation_of(node) != Ints{0, 1, 3, 2, 4}) return {};
  const auto sizes = to_ints(std::span(node.input(0)->shape()).subspan(2));
  if (!sizes || element_count(*sizes) == 0) return {};
  return HeadSwap{(*sizes)[0], (*sizes)[1], (*sizes)[2]};
}

/// The simplifier can't join two reshapes if the second copies dimensions that the first has made.
void join_reshapes(const Node& split, Node& merge, int opset) {
  const Value* heads = split.output();
  const Value* rows = merge.output();
  if (!split.attributes.flag("allowzero") || rows->shape() != Shape{heads->dim(0), heads->dim(1), rows->dim(-1)})
    return;
  Builder b = Builder::before(merge, opset);
  Value* shape = b.concat({b.slice(split.input(1), 0, 0, 2), b.ints({rows->dim(-1).value()})}, 0);
  hand_over(merge.output(), reshape_to(b, split.input(0), shape));
}

bool swap_in_weights(const Node& transpose, const HeadSwap& swap, const Sensitivity& sensitivity, int opset) {
  const Node* split = transpose.input(0)->produced_by("Reshape");
  if (split != nullptr && reader_of_elements(split->output()) != nullptr && swap_in_projection(split->input(0), swap)) {
    rename(split->output());
    return true;
  }
  Node* merge = reader_of_elements(transpose.output());
  if (merge == nullptr || !merge->is("Reshape") || !undo_swap_in_projection(merge->output(), swap, sensitivity))
    return false;
  rename(transpose.output());
  if (split != nullptr) join_reshapes(*split, *merge, opset);
  return true;
}

}  // namespace

bool reorder_heads_in_weights(Model& model) {
  const Sensitivity sensitivity(*model.graph);
  bool changed = false;
  for (Node* node : model.graph->all_nodes()) {
    const std::optional<HeadSwap> swap = head_swap_at(*node);
    if (!swap || !swap_in_weights(*node, *swap, sensitivity, model.opset())) continue;
    Builder b = Builder::before(*node, model.opset());
    hand_over(node->output(), b.reshape(node->input(0), Ints{0, 0, swap->inner, swap->outer, swap->size}));
    changed = true;
  }
  return changed;
}

}  // namespace netgraft
