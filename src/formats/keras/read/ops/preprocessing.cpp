// The preprocessing layers that work on numbers.
#include <array>

#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/families.hpp"

namespace netgraft::keras {
namespace {

Outputs rescaling(Context& c) {
  require_float_policy(c);
  Value* x = real_input(c);
  return c.add(c.mul(x, tensor(c, "scale", x->dtype())), tensor(c, "offset", x->dtype()));
}

Outputs normalization(Context& c) {
  Value* x = real_input(c);
  const Ints axes = is_given(c, "axis") ? distinct_axes(integers(c, "axis"), x) : Ints();
  Weights weights(c);
  const bool is_stated = is_given(c, "mean");
  const auto statistic = [&](const char* name) {
    Value* values = is_stated ? tensor(c, name, x->dtype()) : weights.next(permuted(x->shape(), axes), x->dtype());
    const Ints sizes = values->type.fixed_shape().value();
    if (element_count(sizes) == 1) return c.reshape(values, Ints());
    Ints shape(x->rank(), 1);
    if (sizes.size() <= axes.size()) {
      for (size_t i = 1; i <= sizes.size(); ++i) shape[axes[axes.size() - i]] = sizes[sizes.size() - i];
    } else {
      for (const int64_t axis : axes) shape[axis] = x->dim(axis).value();
    }
    return c.reshape(values, shape);
  };
  Value* mean = statistic("mean");
  Value* deviation = c.op("Max", {c.op("Sqrt", {statistic("variance")}), c.scalar_like(x, 1e-7)});
  // The count of samples that it was adapted on.
  if (!is_stated) weights.next(DType::Int64);
  weights.finish();
  return c.flag("invert") ? c.add(c.mul(x, deviation), mean) : c.div(c.sub(x, mean), deviation);
}

Value* encoded(Context& c, Value* indices, const std::string& mode, int64_t depth) {
  require(!c.flag("sparse"), "sparse results are not supported");
  require(depth > 0, "it has {} categories", depth);
  const DType dtype = dtype_option(c, kPolicy).value_or(DType::Float32);
  if (mode == "int") return c.cast(indices, is_keras_3(c) ? DType::Int32 : dtype);
  indices = c.cast(indices, DType::Int64);
  if (mode == "one_hot") {
    // A last axis of size 1 gives way to the categories, but in Keras 3 not if it is the batch.
    if (indices->rank() > (is_keras_3(c) ? 1 : 0) && indices->dim(-1) == 1) indices = c.squeeze(indices, {-1});
    return c.cast(one_hot_mask(c, indices, c.integer(depth), -1), dtype);
  }
  require(indices->rank() == 1 || indices->rank() == 2, "output_mode '{}' needs rank 1 or 2", mode);
  Value* hits = one_hot_mask(c, indices, c.integer(depth), -1);
  const Ints samples{indices->rank() - 1};
  if (mode != "count") return c.cast(any_true(c, hits, samples, false), dtype);
  Value* counts = c.cast(hits, DType::Float32);
  if (is_given(c, "count_weights"))
    counts = c.mul(counts, c.unsqueeze(tensor(c, "count_weights", DType::Float32), {-1}));
  return c.cast(c.reduce("ReduceSum", counts, samples, false), dtype);
}

Outputs category_encoding(Context& c) {
  return encoded(c, raw_input(c), c.choice_attr("output_mode", {"multi_hot", "one_hot", "count"}),
                 c.int_attr("num_tokens"));
}

Outputs discretization(Context& c) {
  // These, and its one weight, serve adapt().
  c.ignore("epsilon");
  c.ignore("num_bins");
  const auto boundaries = literal(c, "bin_boundaries");
  require(boundaries.has_value(), "the file has no bin_boundaries; pass the adapted ones to the layer, and save again");
  Value* indices = tf_op(c, "Bucketize", {raw_input(c)}, {{"boundaries", boundaries->reals()}});
  return encoded(c, indices, c.choice_attr("output_mode", {"int", "one_hot", "multi_hot", "count"}),
                 boundaries->count() + 1);
}

}  // namespace

Family preprocessing_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"CategoryEncoding", category_encoding},
      {"Discretization", discretization},
      {"Normalization", normalization},
      {"Rescaling", rescaling},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
