#include "formats/onnx/write/runtime_fusions.hpp"

#include "analysis/equation.hpp"
#include "analysis/operands.hpp"
#include "analysis/rounding.hpp"
#include "analysis/row_means.hpp"
#include "builder/arithmetic.hpp"
#include "builder/conditions.hpp"
#include "builder/einsum.hpp"
#include "builder/indexing.hpp"
#include "builder/runtime_nodes.hpp"
#include "builder/statistics.hpp"
#include "formats/onnx/write/head_order.hpp"
#include "formats/onnx/write/projections.hpp"
#include "ir/edit.hpp"
#include "passes/optimize.hpp"
#include "passes/rewrites/patterns.hpp"
#include "passes/transformer/fusion.hpp"

namespace netgraft {
namespace {

/// Null unless `x` is the sum of two tensors of its own shape. `operands` are those that follow the two.
Value* skip_norm(Builder& b, std::string_view op, Value* x, Values operands, double epsilon) {
  Node* sum = x->produced_by("Add");
  if (sum == nullptr || &sum->graph() != &b.graph() || x->dtype() != DType::Float32 || !x->has_rank()) return nullptr;
  if (x->rank() != 3 || sum->input(0)->type != x->type || sum->input(1)->type != x->type) return nullptr;
  if (std::ranges::any_of(operands, [](const Value* v) { return v != nullptr && v->producer() != nullptr; }))
    return nullptr;
  const size_t biased = without_bias(sum->input(0)).second != nullptr ? 0 : 1;
  const auto [term, bias] = without_bias(sum->input(biased));
  operands.insert(operands.begin(), {term, sum->input(1 - biased)});
  operands.push_back(bias);
  // Others may read the sum before the norm does.
  Builder early = Builder::before(*sum, b.opset());
  const Values results = runtime_op_n(early, op, operands, 4, {{"epsilon", epsilon}});
  results[1]->omitted = results[2]->omitted = true;
  hand_over(x, results[3]);
  return results[0];
}

class RuntimeOperators final : public FusedOperators {
 public:
  /// GroupQueryAttention takes no mask, so grouped heads go to MultiHeadAttention too: the heads that share their keys
  /// become further queries of one head.
  Value* attention(Builder& b, const AttentionOperands& operands) override {
    const auto& [queries, keys, values, scale, bias, kept_rows] = operands;
    const int64_t heads = queries.dim(1).value();
    const int64_t groups = keys.dim(1).value();
    const int64_t sharing = heads / groups;
    const int64_t key_size = keys.dim(3).value();
    const int64_t value_size = values.dim(3).value();

    Value* rows = queries.by_tokens(b);
    Value* tokens = b.sizes_of(rows, {0, 1});
    if (sharing > 1) rows = b.transpose(b.reshape(rows, Ints{0, 0, groups, sharing, key_size}), {0, 1, 3, 2, 4});
    Values inputs{reshape_to(b, rows, b.concat({b.mul(tokens, b.ints({1, sharing})), b.ints({groups * key_size})}, 0))};
    const bool goes_by_tokens = (keys.lies_by_tokens() && values.lies_by_tokens()) || key_size != value_size;
    for (const Heads& part : {keys, values})
      inputs.push_back(goes_by_tokens ? merge_axes(b, part.by_tokens(b), 2, 4) : part.by_heads(b));
    inputs.insert(inputs.end(),
                  {nullptr, nullptr, bias != nullptr ? for_shared_heads(b, bias, heads, sharing) : nullptr});
    Value* y = runtime_op(b, "MultiHeadAttention", inputs, {{"num_heads", groups}, {"scale", scale}});
    // Without keys the kernel leaves its result unwritten.
    if (!(keys.dim(2).constant() > 0) && !(keys.dim(2) - queries.dim(2)).is_non_negative())
      y = b.where(compare(b, "Greater", size_of(b, keys.value, keys.axes[2]), 0), y, b.real(0));

    if (sharing > 1) {
      y = reshape_to(b, y, b.concat({tokens, b.ints({sharing, groups, value_size})}, 0));
      y = merge_axes(b, b.transpose(y, {0, 1, 3, 2, 4}), 2, 5);
    }
    const bool keeps_by_head = kept_rows != nullptr && kept_rows->dim(1) != 1;
    if (kept_rows != nullptr && !keeps_by_head) y = b.mul(y, b.squeeze(kept_rows, {1}));
    y = b.transpose(b.reshape(y, Ints{0, 0, heads, value_size}), {0, 2, 1, 3});
    return keeps_by_head ? b.mul(y, kept_rows) : y;
  }

  Value* rms_norm(Builder& b, const RmsNorm& norm) override {
    if (Value* y = skip_norm(b, "SkipSimplifiedLayerNormalization", norm.x, {norm.scale}, norm.epsilon)) return y;
    // The operator without a sum is not valid ONNX, but the runtime makes it of this form.
    return b.mul(rms_normalized(b, norm.x, {-1}, norm.epsilon), norm.scale);
  }

  /// The tables become caches with a row for each token of the batch.
  Value* rotation(Builder& b, const Rotation& rotation) override {
    Value* x = rotation.x;
    Value* places = positions(b, count_along(b, rotation.cosines, {0, 1}));
    Values inputs{x, reshape_to(b, places, b.sizes_of(rotation.cosines, {0, 1})), merge_axes(b, rotation.cosines, 0, 2),
                  merge_axes(b, rotation.sines, 0, 2)};
    const Node* transpose = x->produced_by("Transpose");
    if (transpose == nullptr || permutation_of(*transpose) != Ints{0, 2, 1, 3})
      return runtime_op(b, "RotaryEmbedding", inputs);
    inputs[0] = merge_axes(b, transpose->input(0), 2, 4);
    Value* y = runtime_op(b, "RotaryEmbedding", inputs);
    return b.transpose(b.reshape(y, Ints{0, 0, x->dim(1).value(), x->dim(3).value()}), {0, 2, 1, 3});
  }

 private:
  static Value* for_shared_heads(Builder& b, Value* bias, int64_t heads, int64_t sharing) {
    if (sharing == 1) return bias;
    if (bias->dim(1) == 1) return repeat_each(b, bias, b.ints({sharing}), 2);
    bias = b.op("Expand", {bias, b.ints({heads, 1, 1})});
    Value* shape = b.concat({b.sizes_of(bias, {0}), b.ints({heads / sharing, sharing}), b.sizes_of(bias, {2, 3})}, 0);
    return merge_axes(b, b.transpose(b.op("Reshape", {bias, shape}), {0, 1, 3, 2, 4}), 2, 4);
  }
};

Value* fused_layer_norm(Builder& b, const Node& node) {
  Value* x = node.required_input(0);
  const auto is_vector = [&](const Value* v) { return v == nullptr || v->type.shape == Shape{x->dim(-1)}; };
  if (!has_one_result(node) || !x->has_rank() || x->rank() != 3) return nullptr;
  if (normalize_axis(node.attributes.integer("axis", -1), 3) != 2 || !is_vector(node.input(1)) ||
      !is_vector(node.input(2)))
    return nullptr;
  // The fused kernel takes the variance from the mean of the squares.
  if (may_have_large_mean(*x, -1)) return nullptr;
  return skip_norm(b, "SkipLayerNormalization", x, {node.input(1), node.input(2)},
                   node.attributes.real("epsilon", 1e-5));
}

Value* fused_gelu(Builder& b, const Node& node) {
  Value* x = node.required_input(0);
  if (x->dtype() != DType::Float32 || !x->has_rank() || x->rank() == 0) return nullptr;
  const auto [term, bias] = without_bias(x);
  if (node.attributes.text("approximate", "none") == "tanh") return runtime_op(b, "FastGelu", {term, bias});
  return runtime_op(b, bias != nullptr ? "BiasGelu" : "Gelu", {term, bias});
}

void fuse_layers(Model& model) {
  const Sensitivity sensitivity(*model.graph);
  for (Node* node : model.graph->all_nodes()) {
    if ((!node->is("LayerNormalization") && !node->is("Gelu")) || !sensitivity.may_move(node->output())) continue;
    Builder b = Builder::before(*node, model.opset());
    if (Value* y = node->is("Gelu") ? fused_gelu(b, *node) : fused_layer_norm(b, *node)) hand_over(node->output(), y);
  }
  erase_dead_code(*model.graph);
}

/// As matrix products they run faster, and an attention can be seen in them.
bool spell_out_einsums(Model& model) {
  bool changed = false;
  for (Node* node : model.graph->all_nodes()) {
    if (!node->is("Einsum") || node->inputs().size() != 2 || node->output()->dtype() != DType::Float32) continue;
    Builder b = Builder::before(*node, model.opset());
    hand_over(node->output(), einsum(b, Equation(node->attributes.text("equation")).text(), node->inputs()));
    changed = true;
  }
  return changed;
}

/// The runtime's kernel for the standard operator broadcasts no mask over the queries.
void spread_masks_over_queries(Model& model) {
  for (Node* node : model.graph->all_nodes()) {
    Value* mask = node->is("Attention") ? node->input(3) : nullptr;
    if (mask == nullptr || !mask->has_rank() || !node->input(0)->has_rank()) continue;
    if (mask->rank() >= 2 && mask->dim(-2) == node->input(0)->dim(-2)) continue;
    Builder b = Builder::before(*node, model.opset());
    node->set_input(3, b.op("Expand", {mask, b.concat({b.sizes_of(node->input(0), {-2}), b.ints({1})}, 0)}));
  }
}

void drop_unread_sums(Graph& graph) {
  for (Node* node : graph.all_nodes()) {
    if (!is_runtime_operator(*node) || !node->op.starts_with("Skip")) continue;
    while (node->output_count() > 1 && !node->outputs().back()->is_used()) node->erase_output(node->output_count() - 1);
  }
}

}  // namespace

size_t fuse_for_runtime(Model& model) {
  constexpr int kOldestOpset = 13;
  if (model.opset() < kOldestOpset) return 0;
  if (spell_out_einsums(model)) optimize(model);
  RuntimeOperators operators;
  const FusionCounts counts = fuse_transformer_blocks(model, operators);
  if (counts.attentions + counts.others > 0) optimize(model);
  if (reorder_heads_in_weights(model)) optimize(model);
  fuse_layers(model);
  spread_masks_over_queries(model);
  drop_unread_sums(*model.graph);
  if (std::ranges::any_of(model.graph->all_nodes(), [](const Node* node) { return is_runtime_operator(*node); }))
    model.opsets.set(kRuntimeDomain, 1);
  return counts.unfused_attentions;
}

void stop_empty_attentions(Model& model) {
  std::vector<std::tuple<const Graph*, Dim, Dim>> checked;
  for (Node* node : model.graph->all_nodes()) {
    if (!is_runtime_operator(*node) || (node->op != "Attention" && node->op != "MultiHeadAttention")) continue;
    Value* x = node->required_input(0);
    if (!x->has_rank() || x->rank() != 3 || (x->dim(0) * x->dim(1)).constant() > 0) continue;
    const std::tuple<const Graph*, Dim, Dim> key{&node->graph(), x->dim(0), x->dim(1)};
    if (std::ranges::contains(checked, key)) continue;
    checked.push_back(key);
    Builder b = Builder::before(*node, model.opset());
    Value* has_tokens = compare(b, "Greater", b.op("Size", {x}), 0);
    node->set_input(0, stop_unless(b, has_tokens, "at least one token for its attention", {x})[0]);
  }
}

}  // namespace netgraft
