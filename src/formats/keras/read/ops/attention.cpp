// Attention. A row that is masked as a whole comes out as it does in each release of Keras.
#include <algorithm>
#include <array>
#include <cmath>

#include "builder/attention.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/families.hpp"

namespace netgraft::keras {
namespace {

/// Either may be null.
Value* both(Builder& b, Value* mask, Value* other) {
  if (mask == nullptr || other == nullptr) return mask != nullptr ? mask : other;
  return b.op("And", {mask, other});
}

Value* mask_along(Context& c, std::string_view name, int64_t new_axis) {
  Value* mask = mask_operand(c, name);
  return mask != nullptr ? c.unsqueeze(mask, {new_axis}) : nullptr;
}

/// How far each query comes after each key, as [1, queries, keys].
Value* lags(Builder& b, Value* query, Value* value, int64_t axis) {
  Value* rows = positions(b, size_of(b, query, axis), 1);
  return b.unsqueeze(b.sub(rows, positions(b, size_of(b, value, axis))), {0});
}

Value* causal_mask(Builder& b, Value* query, Value* value, int64_t axis) {
  return b.op("Greater", {lags(b, query, value, axis), b.integer(-1)});
}

Value* scores_mask(Context& c, Value* query, Value* value) {
  Value* mask = mask_along(c, "query_mask", -1);
  mask = both(c, mask, mask_along(c, "value_mask", -2));
  mask = both(c, mask, mask_along(c, "key_mask", -2));
  if (c.flag("use_causal_mask")) mask = both(c, mask, causal_mask(c, query, value, 1));
  if (c.has_attr("sliding_window")) {
    Value* distances = c.op("Abs", {lags(c, query, value, 1)});
    mask = both(c, mask, c.op("Less", {distances, c.integer(c.int_attr("sliding_window"))}));
  }
  return both(c, mask, mask_operand(c, "attention_mask"));
}

/// Contracts the last `summed` axes of `x` with the first of the next kernel.
Value* projected(Context& c, Weights& weights, Value* x, int64_t summed, const Shape& result) {
  Shape shape(x->shape().end() - summed, x->shape().end());
  shape.insert(shape.end(), result.begin(), result.end());
  Value* kernel = weights.next(shape, x->dtype());
  const Ints sizes = to_ints(std::span(kernel->shape()).subspan(summed)).value();
  const int64_t kept = x->rank() - summed;
  Value* y = c.op("MatMul", {merge_axes(c, x, kept, x->rank()), c.reshape(kernel, {-1, element_count(sizes)})});
  if (c.flag("use_bias", true)) y = c.add(y, flattened(c, weights.next(to_shape(sizes), x->dtype())));
  return reshape_to(c, y, c.concat({c.sizes_of(x, axis_range(0, kept)), c.ints(sizes)}, 0));
}

/// Moves a tensor of [..., heads, size] to [others..., heads, tokens, size], where the tokens are all of `axes`.
Value* by_heads(Builder& b, Value* x, const Ints& order, int64_t count) {
  return merge_axes(b, b.transpose(x, order), x->rank() - 1 - count, x->rank() - 1);
}

/// The scores are [others..., heads, axes of the queries..., axes of the keys...].
Value* attention_weights(Context& c, Value* scores, Value* query, Value* value, int64_t count) {
  Value* mask = scores_mask(c, query, value);
  while (mask != nullptr && mask->rank() < scores->rank()) mask = c.unsqueeze(mask, {(-2 * count) - 1});
  const Ints key_axes = axis_range(scores->rank() - count, scores->rank());
  // Keras 3 has a fused form for the plain case, in which a masked row attends to everything alike.
  const bool is_plain = query->rank() == 3 && !c.flag("return_attention_scores") && number(c, "dropout", 0) == 0;
  if (mask == nullptr || !is_keras_3(c) || !is_plain) return masked_softmax(c, scores, mask, key_axes);
  Value* hidden = c.scalar_like(scores, scores->dtype() == DType::Float16 ? -65504 : -2e38);
  return softmax_over(c, c.where(mask, scores, hidden), key_axes);
}

/// Attends along several axes at once. The tensors are [..., heads, size], and so is the result.
Attended attend_along(Context& c, AttentionInputs inputs, const Ints& axes, Value* query, Value* value) {
  const int64_t count = std::ssize(axes);
  const int64_t rank = inputs.queries->rank();
  Ints order = axis_range(0, rank - 1);
  std::erase_if(order, [&](int64_t axis) { return std::ranges::contains(axes, axis); });
  const int64_t others = std::ssize(order);
  order.insert(order.end(), axes.begin(), axes.end());
  order.push_back(rank - 1);
  Value* rows = c.sizes_of(inputs.queries, axes);
  Value* columns = c.sizes_of(inputs.keys, axes);
  const auto with_tokens_as = [&](Value* x, Value* sizes) {
    return count == 1 ? x : reshape_to(c, x, c.concat({c.sizes_of(x, axis_range(0, others)), sizes}, 0));
  };
  for (Value** x : {&inputs.queries, &inputs.keys, &inputs.values}) *x = by_heads(c, *x, order, count);

  Value* weights = nullptr;
  const auto weigh = [&](Value* scores) {
    weights = attention_weights(c, with_tokens_as(scores, c.concat({rows, columns}, 0)), query, value, count);
    return with_tokens_as(weights, c.sizes_of(scores, {-2, -1}));
  };
  Value* y = attend(c, inputs, weigh).result;
  return {c.transpose(with_tokens_as(y, c.concat({rows, c.sizes_of(y, {-1})}, 0)), inverse_permutation(order)),
          weights};
}

Outputs multi_head(Context& c) {
  // Keras 2 records the shapes that it was built for.
  for (const Attribute& attribute : c.source().attributes) {
    if (attribute.name.contains("_shape") && !attribute.name.starts_with("output")) c.ignore(attribute.name);
  }
  const bool is_grouped = c.source_op() == "GroupQueryAttention";
  const int64_t heads = c.int_attr(is_grouped ? "num_query_heads" : "num_heads");
  const int64_t key_heads = is_grouped ? c.int_attr("num_key_value_heads") : heads;
  const int64_t key_size = c.int_attr(is_grouped ? "head_dim" : "key_dim");
  const int64_t value_size = c.int_attr("value_dim", key_size);
  require(key_heads > 0 && heads % key_heads == 0, "{} heads can't share {} keys", heads, key_heads);
  Value* query = tensor(c, "query", compute_dtype(c));
  Value* value = tensor(c, "value", compute_dtype(c));
  Value* key = is_given(c, "key") ? tensor(c, "key", compute_dtype(c)) : value;
  require(query->rank() >= 3 && value->rank() == query->rank() && key->rank() == query->rank(),
          "its inputs should have one rank, of at least 3");
  const Ints axes = is_given(c, "attention_axes") ? normalize_axes(integers(c, "attention_axes"), query->rank())
                                                  : axis_range(1, query->rank() - 1);
  require(!axes.empty() && std::ranges::max(axes) < query->rank() - 1, "it can't attend along the features");

  Weights weights(c);
  Value* queries = projected(c, weights, query, 1, {heads, key_size});
  Value* keys = projected(c, weights, key, 1, {key_heads, key_size});
  Value* gate = c.flag("use_gate") ? c.op("Sigmoid", {projected(c, weights, query, 1, {heads, value_size})}) : nullptr;
  Value* values = projected(c, weights, value, 1, {key_heads, value_size});
  const AttentionInputs inputs{queries, keys, values, 1 / std::sqrt(static_cast<double>(key_size)), true};
  auto [y, shares] = attend_along(c, inputs, axes, query, value);
  if (gate != nullptr) y = c.mul(y, gate);
  const Shape result = is_given(c, "output_shape") ? to_shape(integers(c, "output_shape")) : Shape{query->dim(-1)};
  y = projected(c, weights, y, 2, result);
  weights.finish();
  return {y, c.flag("return_attention_scores") ? shares : nullptr};
}

Value* plain_scores(Context& c, Value* query, Value* key) {
  require(c.has_attr("use_scale"), "it has no use_scale, so it is not Keras's layer of that name");
  const bool is_additive = c.source_op() == "AdditiveAttention";
  const bool concatenates = c.choice_attr("score_mode", {"dot", "concat"}) == "concat";
  Weights weights(c);
  Value* scale =
      c.flag("use_scale") ? weights.next(is_additive ? Shape{key->dim(-1)} : Shape(), key->dtype()) : nullptr;
  Value* outer_scale = concatenates ? weights.next({}, key->dtype()) : nullptr;
  weights.finish();
  const auto scaled = [&](Value* x) { return scale != nullptr ? c.mul(x, scale) : x; };
  if (!is_additive && !concatenates) {
    return scaled(c.op("MatMul", {query, with_axes_last(c, key, {key->rank() - 1, key->rank() - 2})}));
  }
  Value* pairs = c.op("Add", {c.unsqueeze(query, {-2}), c.unsqueeze(key, {-3})});
  if (is_additive) return c.reduce("ReduceSum", scaled(c.op("Tanh", {pairs})), {-1}, false);
  return c.mul(c.reduce("ReduceSum", c.op("Tanh", {scaled(pairs)}), {-1}, false), outer_scale);
}

Outputs plain_attention(Context& c) {
  Values inputs = operands(c, "0");
  require(inputs.size() == 2 || inputs.size() == 3, "it takes a query, a value and perhaps a key");
  for (Value*& x : inputs) {
    require(x->rank() >= 2, "its input {} has too few axes", to_string(x->shape()));
    x = c.cast(x, compute_dtype(c));
  }
  Value* scores = plain_scores(c, inputs[0], inputs.back());
  // The attribute is how early releases said it.
  const bool was_built_causal = c.flag("causal");
  const bool is_causal = c.flag("use_causal_mask") || was_built_causal;
  Value* mask = mask_operand(c, "mask.1");
  if (mask != nullptr && (!is_keras_3(c) || is_causal || mask->rank() == 2)) mask = c.unsqueeze(mask, {-2});
  if (is_causal) mask = both(c, mask, causal_mask(c, inputs[0], inputs[1], -2));
  if (mask != nullptr) {
    Value* penalty = c.scalar_like(scores, scores->dtype() == DType::Float16 ? -65504 : -1e9);
    scores = c.add(scores, c.where(mask, c.scalar_like(scores, 0), penalty));
  }
  scores = softmax_over(c, scores, {scores->rank() - 1});
  Value* y = c.op("MatMul", {scores, inputs[1]});
  if (Value* kept = mask_along(c, "mask.0", -1)) y = c.where(kept, y, c.scalar_like(y, 0));
  return {y, c.flag("return_attention_scores") ? scores : nullptr};
}

}  // namespace

Family attention_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AdditiveAttention", plain_attention},
      {"Attention", plain_attention},
      {"GroupQueryAttention", multi_head},
      {"MultiHeadAttention", multi_head},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
