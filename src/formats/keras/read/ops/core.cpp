// Dense layers, embeddings, wrappers, and the layers that do nothing in inference.
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/einsum.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/families.hpp"
#include "formats/keras/read/ops/kept_masks.hpp"

namespace netgraft::keras {
namespace {

Outputs dense(Context& c) {
  c.ignore("input_dim");  // Of a Sequential's first layer, and the same as its input's shape.
  Value* x = real_input(c);
  const int64_t units = c.int_attr("units");
  Weights weights(c);
  Value* y = c.op("MatMul", {x, weights.next({x->dim(-1), units}, x->dtype())});
  if (c.flag("use_bias", true)) y = c.add(y, weights.next({units}, x->dtype()));
  weights.finish();
  return activated(c, y);
}

Outputs einsum_dense(Context& c) {
  // The kernel's shape says the same, and the bias is shaped to broadcast.
  for (size_t i = 0; i < length_of(c, "output_shape").value_or(0); ++i) c.ignore(item_name("output_shape", i));
  c.ignore("output_shape");
  Value* x = real_input(c);
  Weights weights(c);
  Value* y = einsum(c, c.text_attr("equation"), {x, weights.next(x->dtype())});
  if (!c.text_attr("bias_axes", "").empty()) y = c.add(y, weights.next(x->dtype()));
  weights.finish();
  return activated(c, y);
}

Outputs embedding(Context& c) {
  c.ignore("input_length");  // A check of the input's shape.
  c.ignore("mask_zero");     // It decides whether the second output is used.
  Value* tokens = raw_input(c);
  Weights weights(c);
  Value* table = weights.next({c.int_attr("input_dim"), c.int_attr("output_dim")}, compute_dtype(c));
  weights.finish();
  Value* indices = tokens->dtype() == DType::Int64 ? tokens : c.cast(tokens, DType::Int32);
  return {c.gather(table, indices), c.is_output_used(1) ? c.cast(tokens, DType::Bool) : nullptr};
}

Outputs masking(Context& c) {
  Value* x = input(c);
  Value* differs = tf_op(c, "NotEqual", {x, c.scalar_like(x, number(c, "mask_value"))});
  Value* kept = any_true(c, differs, {x->rank() - 1}, true);
  return {select(c, kept, x, c.scalar_like(x, 0)), c.squeeze(kept, {-1})};
}

/// The input of a nested model, which may gain or lose a last axis of size 1.
Outputs nested_input(Context& c) {
  Value* x = raw_input(c);
  const int64_t rank = c.int_attr("rank", -1);
  if (x->has_rank() && x->rank() == rank + 1 && x->dim(-1) == 1) x = c.squeeze(x, {-1});
  if (x->has_rank() && x->rank() == rank - 1) x = c.unsqueeze(x, {-1});
  return c.cast(x, dtype_option(c, "dtype").value_or(x->dtype()));
}

Outputs time_distributed(Context& c) {
  Value* mask = mask_operand(c);
  Values steps;
  for (Value* x : c.inputs()) {
    require(x->rank() >= 2, "its input {} has no steps", to_string(x->shape()));
    steps.push_back(merge_axes(c, x, 0, 2));
  }
  const auto unmerged = [&](Value* y) {
    return reshape_to(c, y, c.concat({c.sizes_of(c.input(0), {0, 1}), c.sizes_of(y, axis_range(1, y->rank()))}, 0));
  };
  const Values results = c.lower_region(c.source().region("layer"), steps, c);
  if (!c.is_output_used(1)) return unmerged(results[0]);
  return {unmerged(results[0]),
          results.size() > 1 ? unmerged(results[1]) : any_true(c, mask, axis_range(2, mask->rank()), false)};
}

/// Whatever else its config holds says what it does in training.
template <OpName landmark>
Outputs training_only(Context& c) {
  require(c.has_attr(landmark.view()), "it has no {}, so it is not Keras's layer of that name", landmark.view());
  for (const Attribute& attribute : c.source().attributes) c.ignore(attribute.name);
  Weights(c).finish();
  return input(c);
}

Outputs identity(Context& c) {
  if (is_given(c, kMaskedResult)) return kept_or_lost_mask(c);
  Weights(c).finish();
  return input(c);
}

/// ConvNeXt's.
Outputs layer_scale(Context& c) {
  c.real_attr("init_values");
  Value* x = real_input(c);
  Weights weights(c);
  Value* scale = weights.next({c.int_attr("projection_dim")}, x->dtype());
  weights.finish();
  return c.mul(x, scale);
}

/// InceptionResNetV2's.
Outputs scaled_residual(Context& c) {
  const Values inputs = operands(c, "0");
  require(inputs.size() == 2, "it takes two inputs, but gets {}", inputs.size());
  Weights(c).finish();
  return c.add(autocast(c, inputs[0]), times(c, autocast(c, inputs[1]), number(c, "scale")));
}

}  // namespace

Family core_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"ActivityRegularization", training_only<"l1">},
      {"AlphaDropout", training_only<"rate">},
      {"CustomScaleLayer", scaled_residual},
      {"Dense", dense},
      {"Dropout", training_only<"rate">},
      {"EinsumDense", einsum_dense},
      {"Embedding", embedding},
      {"GaussianDropout", training_only<"rate">},
      {"GaussianNoise", training_only<"stddev">},
      {"Identity", identity},
      {"InputLayer", nested_input},
      {"LayerScale", layer_scale},
      {"Masking", masking},
      {"SpatialDropout1D", training_only<"rate">},
      {"SpatialDropout2D", training_only<"rate">},
      {"SpatialDropout3D", training_only<"rate">},
      {"StochasticDepth", training_only<"drop_path_rate">},
      {"TimeDistributed", time_distributed},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
