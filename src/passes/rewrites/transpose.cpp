// Local rewrites of Transpose. The layout pass brings transposes together for these to cancel.
#include <algorithm>
#include <array>

#include "analysis/rounding.hpp"
#include "analysis/traits.hpp"
#include "passes/layout/flipping.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/rewrites/patterns.hpp"

namespace netgraft {
namespace {

bool merge_transposes(Node& node, Rewriter& r) {
  const auto outer = permutation_of(node);
  if (!outer) return false;
  if (*outer == axis_range(0, std::ssize(*outer))) return r.replace(node, node.input(0));
  const Node* first = node.input(0)->produced_by("Transpose");
  const auto inner = first != nullptr ? permutation_of(*first) : std::nullopt;
  if (!inner || inner->size() != outer->size()) return false;
  return r.replace(node, r.transpose(first->input(0), permuted(*inner, *outer)));
}

bool skip_transpose_before_shape(Node& node, Rewriter& r) {
  const Node* transpose = node.required_input(0)->produced_by("Transpose");
  if (transpose == nullptr || !transpose->input(0)->has_rank()) return false;
  const auto reads_sizes = [](const Use& use) { return use.user->is("Shape") || use.user->is("Size"); };
  if (!std::ranges::all_of(node.input(0)->uses(), reads_sizes)) return false;
  if (node.op == "Size") return r.set_input(node, 0, transpose->input(0));
  const Ints permutation = *permutation_of(*transpose);
  const auto [first, last] = shape_span(node);
  return r.replace(node,
                   r.sizes_of(transpose->input(0), Ints(permutation.begin() + first, permutation.begin() + last)));
}

/// The permutation that is left once the axes `dropped` of its input are gone.
Ints without_axes(const Ints& permutation, const Ints& dropped) {
  Ints rest;
  for (const int64_t axis : permutation) {
    if (std::ranges::contains(dropped, axis)) continue;
    rest.push_back(axis - std::ranges::count_if(dropped, [&](int64_t gone) { return gone < axis; }));
  }
  return rest;
}

/// These two bring a transposition to the lower rank, where the next layer's meets it: TensorFlow runs 1-D layers in
/// 2-D.
bool squeeze_before_transposing(Node& node, Rewriter& r) {
  const Node* transpose = sole_producer(node.input(0), "Transpose");
  const auto axes = transpose != nullptr ? unit_axes(node) : std::nullopt;
  if (!axes || axes->empty()) return false;
  const Ints permutation = *permutation_of(*transpose);
  const Ints dropped = permuted(permutation, *axes);
  return r.replace(node, r.transpose(r.squeeze(transpose->input(0), dropped), without_axes(permutation, dropped)));
}

bool transpose_before_unsqueezing(Node& node, Rewriter& r) {
  const Node* unsqueeze = sole_producer(node.input(0), "Unsqueeze");
  const auto axes = unsqueeze != nullptr ? unit_axes(*unsqueeze) : std::nullopt;
  if (!axes || axes->empty()) return false;
  const Ints permutation = *permutation_of(node);
  Value* transposed = r.transpose(unsqueeze->input(0), without_axes(permutation, *axes));
  return r.replace(node, r.unsqueeze(transposed, permuted(inverse_permutation(permutation), *axes)));
}

bool fuse_transpose_into_gemm(Node& node, Rewriter& r) {
  for (const size_t index : {0, 1}) {
    const Node* transpose = node.required_input(index)->produced_by("Transpose");
    if (transpose == nullptr || permutation_of(*transpose) != Ints{1, 0}) continue;
    const char* attribute = index == 0 ? "transA" : "transB";
    node.attributes.set({attribute, !node.attributes.flag(attribute)});
    return r.set_input(node, index, transpose->input(0));
  }
  return false;
}

/// A dense layer on a flattened image can take the pixels in any order, if its weights are put in that order.
bool fuse_transpose_into_weights(Node& node, Rewriter& r) {
  const Value* rows = node.required_input(0);
  const Value* weights = node.required_input(1);
  const Node* flatten = sole_producer(rows);
  if (flatten == nullptr || !is_reshaping(*flatten) || !rows->has_rank() || rows->rank() != 2) return false;
  const Node* transpose = sole_producer(flatten->input(0), "Transpose");
  if (transpose == nullptr || !transpose->input(0)->has_rank() || node.attributes.flag("transA")) return false;
  if (!weights->constant || !weights->has_one_use() || weights->rank() != 2 || !is_float(weights->dtype()))
    return false;
  // The products are then added up in another order.
  if (!r.may_move(node.output()) && !looks_trained(*weights)) return false;
  const Ints permutation = *permutation_of(*transpose);
  const bool by_rows = node.attributes.flag("transB");
  auto sizes = to_ints(std::span(transpose->output()->shape()).subspan(1));
  if (permutation[0] != 0 || !sizes || element_count(*sizes) == 0) return false;
  if (weights->dim(by_rows ? 1 : 0) != element_count(*sizes)) return false;

  // The weights' other axis takes the place of the batch, first or last.
  Ints order = inverse_permutation(permutation);
  sizes->insert(by_rows ? sizes->begin() : sizes->end(), weights->dim(by_rows ? 0 : 1).value());
  if (!by_rows) {
    std::ranges::rotate(order, order.begin() + 1);
    for (int64_t& axis : order) axis = (axis == 0 ? std::ssize(order) : axis) - 1;
  }
  Value* reordered =
      r.reshape(r.transpose(r.constant(weights->constant->reshaped(*sizes)), order), weights->constant->shape());
  reordered->name = weights->name;
  r.set_input(node, 1, reordered);
  return r.set_input(node, 0, r.op("Flatten", {transpose->input(0)}));
}

/// Quantised constants are never folded, so their integers are moved instead.
bool move_integers(Node& node, Rewriter& r) {
  const Value* x = node.required_input(0);
  if (!is_quantized_constant(*x)) return false;
  Values operands = node.inputs();
  if (!std::ranges::all_of(operands | std::views::drop(1), [](const Value* y) { return y != nullptr && y->constant; }))
    return false;
  const Node& dequantizer = *x->producer();
  operands[0] = r.constant(*dequantizer.input(0)->constant);
  operands[0]->name = dequantizer.input(0)->name;
  Values codes = dequantizer.inputs();
  codes[0] = r.copy(node, operands)[0];
  return codes[0]->constant && r.replace(node, r.copy(dequantizer, codes));
}

/// A Reshape costs nothing at run time.
bool reshape_instead_of_transposing(Node& node, Rewriter& r) {
  Value* x = node.required_input(0);
  if (!x->has_rank() || !keeps_element_order(x->shape(), *permutation_of(node))) return false;
  Ints target;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const Dim size = node.output()->dim(axis);
    if (size == 0) return false;
    target.push_back(size.is_constant() ? size.value() : size == x->dim(axis) ? 0 : -1);
  }
  // Beside a size that may be 0, a -1 could be anything.
  const auto open = std::ranges::count(target, -1);
  if (open > 1 || (open == 1 && std::ranges::contains(target, 0))) return false;
  return r.replace(node, r.reshape(x, target));
}

}  // namespace

Rewrites transpose_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {kMergeTransposes, "Transpose", merge_transposes},
      {kMergeTransposes, "Shape Size", skip_transpose_before_shape},
      {kMergeTransposes, "Squeeze", squeeze_before_transposing},
      {kMergeTransposes, "Transpose", transpose_before_unsqueezing},
      {kMergeTransposes, "Transpose Unsqueeze", move_integers},
      {"fuse-transpose", "Gemm", fuse_transpose_into_gemm},
      {"fuse-transpose", "Gemm MatMul", fuse_transpose_into_weights},
  });
  return kRewrites;
}
Rewrites late_transpose_rewrites() {
  static constexpr auto kLateRewrites = std::to_array<Rewrite>({
      {"transpose-to-reshape", "Transpose", reshape_instead_of_transposing},
  });
  return kLateRewrites;
}

}  // namespace netgraft
