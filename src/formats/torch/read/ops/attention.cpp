// Attention, and the fused layers of torch.nn.Transformer, as plain products.
#include <cmath>

#include "builder/attention.hpp"
#include "formats/torch/read/ops/dropout.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

/// A mask that lets every row attend to something needs no guard against NaN.
bool may_hide_a_row(const Value* bias) {
  if (!bias->constant) return true;
  const Reals all = bias->constant->reals();
  const auto length = static_cast<size_t>(bias->rank() > 0 ? bias->dim(-1).value() : 1);
  for (size_t start = 0; start < all.size(); start += length) {
    if (std::ranges::all_of(std::span(all).subspan(start, length), [](double x) { return x == -kInfinity; }))
      return true;
  }
  return false;
}

Value* as_bias(Builder& b, Value* is_allowed, DType dtype) {
  return b.op("Where", {is_allowed, b.scalar(dtype, 0), b.scalar(dtype, -kInfinity)});
}

Value* masked_weights(Call& c, Value* scores) {
  Value* query = c.self();
  if (c.flag("is_causal")) {
    Value* columns = positions(c, size_of(c, c.tensor("key"), -2));
    Value* is_past = c.op("LessOrEqual", {columns, positions(c, size_of(c, query, -2), 1)});
    scores = c.add(scores, as_bias(c, is_past, query->dtype()));
  }
  Value* bias = c.optional_tensor("attn_mask");
  if (bias == nullptr) return c.op("Softmax", {scores}, {{"axis", -1}});
  bias = bias->dtype() == DType::Bool ? as_bias(c, bias, query->dtype()) : c.cast(bias, query->dtype());
  if (c.flag("is_causal")) return safe_softmax(c, c.add(scores, bias), -1);
  Value* weights = c.op("Softmax", {c.add(scores, bias)}, {{"axis", -1}});
  if (!may_hide_a_row(bias)) return weights;
  // Asking the mask, and not the scores, lets all layers share the answer.
  return c.op("Where", {hidden_rows(c, bias), c.scalar_like(query, 0), weights});
}

Result scaled_dot_product(Call& c) {
  const AttentionInputs inputs{.queries = c.self(),
                               .keys = c.tensor("key"),
                               .values = c.tensor("value"),
                               .scale = c.has("scale") ? std::optional(c.real_arg("scale")) : std::nullopt,
                               .is_grouped = c.flag("enable_gqa")};
  const Attended attended = attend(c, inputs, [&](Value* scores) {
    Value* weights = masked_weights(c, scores);
    const double rate = c.real_arg("dropout_p");
    return c.machine.trains(rate > 0) ? dropped_out(c, weights, rate) : weights;
  });
  return c.name().starts_with('_') ? Result{attended.result, nullptr} : attended.result;
}

/// On [N, T, E]. The results are the output and each head's weights.
Values multi_head(Call& c, Values inputs, int64_t heads) {
  require(heads > 0, "it has no heads");
  const Values weights = c.split_evenly(c.tensor("qkv_weight"), 0, 3);
  const Values biases = c.split_evenly(c.tensor("qkv_bias"), 0, 3);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = c.transpose(split_axis(c, linear(c, inputs[i], weights[i], biases[i]), 2, heads, -1), {0, 2, 1, 3});
  }
  constexpr int64_t kKeyPadding = 1;
  const bool is_by_key = c.has("mask_type") && c.int_arg("mask_type") == kKeyPadding;
  const auto [result, shares] = attend(c, {inputs[0], inputs[1], inputs[2]}, [&](Value* scores) {
    if (c.has("mask")) {
      // The kernel hides whatever isn't zero, even in a mask of floats.
      Value* is_hidden = c.operand("mask", DType::Bool);
      if (is_by_key && is_hidden->rank() == 2) is_hidden = c.unsqueeze(is_hidden, {1, 2});
      scores = c.op("Where", {is_hidden, c.scalar_like(scores, -kInfinity), scores});
    }
    return c.op("Softmax", {scores}, {{"axis", -1}});
  });
  Value* mixed = merge_axes(c, c.transpose(result, {0, 2, 1, 3}), 2, 4);
  return {linear(c, mixed, c.tensor("proj_weight"), c.tensor("proj_bias")), shares};
}

Result native_multi_head(Call& c) {
  const Values results = multi_head(c, {c.tensor("query"), c.tensor("key"), c.tensor("value")}, c.int_arg("num_head"));
  return {results[0], c.flag("average_attn_weights") ? c.reduce("ReduceMean", results[1], {1}, false) : results[1]};
}

Result encoder_layer(Call& c) {
  const auto residual = [&](Value* x, int number, const auto& block) {
    const auto normalized = [&](Value* y) {
      return layer_norm(c, y, 2, c.tensor(fmt::format("norm_weight_{}", number)),
                        c.tensor(fmt::format("norm_bias_{}", number)), c.real_arg("eps"));
    };
    return c.flag("norm_first") ? c.add(x, block(normalized(x))) : normalized(c.add(x, block(x)));
  };
  Value* attended =
      residual(c.self(), 1, [&](Value* x) { return multi_head(c, {x, x, x}, c.int_arg("num_heads"))[0]; });
  return residual(attended, 2, [&](Value* x) {
    Value* hidden =
        c.op(c.flag("use_gelu") ? "Gelu" : "Relu", {linear(c, x, c.tensor("ffn_weight_1"), c.tensor("ffn_bias_1"))});
    return linear(c, hidden, c.tensor("ffn_weight_2"), c.tensor("ffn_bias_2"));
  });
}

}  // namespace

Family attention_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"scaled_dot_product_attention",
       "query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False",
       scaled_dot_product},
      {"_scaled_dot_product_flash_attention_for_cpu",
       "query, key, value, dropout_p=0.0, is_causal=False, attn_mask=None, scale=None", scaled_dot_product},
      {"_native_multi_head_attention",
       "query, key, value, ~embed_dim, num_head, qkv_weight, qkv_bias, proj_weight, proj_bias, mask=None, "
       "~need_weights=True, average_attn_weights=True, mask_type=None",
       native_multi_head},
      {"_transformer_encoder_layer_fwd",
       "src, ~embed_dim, num_heads, qkv_weight, qkv_bias, proj_weight, proj_bias, use_gelu, norm_first, eps, "
       "norm_weight_1, norm_bias_1, norm_weight_2, "
       "norm_bias_2, ffn_weight_1, ffn_bias_1, ffn_weight_2, ffn_bias_2, mask=None, mask_type=None",
       encoder_layer},
  });
  return kOperators;
}

}  // namespace netgraft::torch
