// The normalisations. Under a 16-bit policy they compute in float32.
#include <algorithm>
#include <array>

#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/families.hpp"
#include "formats/keras/read/ops/kept_masks.hpp"

namespace netgraft::keras {
namespace {

Value* wide_input(Context& c) {
  return c.cast(raw_input(c), compute_dtype(c) == DType::Float64 ? DType::Float64 : DType::Float32);
}

Ints normalized_axes(Context& c, const Value* x) {
  Ints axes = distinct_axes(integers(c, "axis"), x);
  require(!axes.empty(), "it has no axis");
  return axes;
}

/// Lets a weight that has the sizes of `axes` broadcast against `x`.
Value* spread(Builder& b, Value* weight, const Ints& axes, const Value* x) {
  Ints shape(x->rank() - axes[0], 1);
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i] - axes[0]] = weight->dim(i).value();
  return b.reshape(weight, shape);
}

/// Either may be null.
struct Affine {
  Affine(Context& c, Weights& weights, const Shape& shape, DType dtype) {
    require(c.has_attr("scale") && c.has_attr("center"), "it has no scale or center, so it is not Keras's layer");
    if (c.flag("scale")) scale = weights.next(shape, dtype);
    if (c.flag("center")) offset = weights.next(shape, dtype);
  }

  Value* apply(Builder& b, Value* x, const Ints& axes) const {
    if (scale != nullptr) x = b.mul(x, spread(b, scale, axes, x));
    return offset != nullptr ? b.add(x, spread(b, offset, axes, x)) : x;
  }

  Value* scale = nullptr;
  Value* offset = nullptr;
};

/// A call with training=True. It also moves the stored statistics, which is state if another call reads those.
Value* normalized_by_batch(Context& c, Value* x, const Ints& other_axes) {
  const auto trains = [](const Use& use) { return use.user->attributes.flag("training"); };
  const Value* stored_variance = nullptr;
  for (const Value* source : c.source().inputs()) {
    if (source->constant) stored_variance = source;
  }
  require(!c.flag("renorm") && !is_given(c, "virtual_batch_size") && kept_mask(c) == nullptr &&
              stored_variance != nullptr && std::ranges::all_of(stored_variance->uses(), trains),
          "training=True is not supported with a mask, renorm or virtual batches, or if another call of the layer is "
          "without it; build the model without that");
  return standardized(c, x, other_axes, number(c, "epsilon"));
}

Outputs batch_normalization(Context& c) {
  for (const Attribute& attribute : c.source().attributes) {
    const std::string& name = attribute.name;
    const bool is_for_training = name.starts_with("renorm") || name == "momentum" || name == "synchronized";
    if (is_for_training || name == "fused" || name == "virtual_batch_size") c.ignore(name);
  }
  Value* x = wide_input(c);
  const Ints axes = normalized_axes(c, x);
  Shape shape = permuted(x->shape(), axes);
  if (axes.size() > 1) {
    shape.assign(x->rank(), 1);
    for (const int64_t axis : axes) shape[axis] = x->dim(axis);
  }
  Weights weights(c);
  const Affine affine(c, weights, shape, x->dtype());
  Value* mean = weights.next(shape, x->dtype());
  Value* variance = weights.next(shape, x->dtype());
  // Renormalisation keeps further statistics for training.
  if (!c.flag("renorm")) weights.finish();
  Value* scale = affine.scale != nullptr ? affine.scale : c.fill(c.shape_of(mean), c.scalar_like(x, 1));
  Value* offset = affine.offset != nullptr ? affine.offset : c.fill(c.shape_of(mean), c.scalar_like(x, 0));
  if (c.flag("training")) {
    Ints others = all_axes(x);
    std::erase_if(others, [&](int64_t axis) { return std::ranges::contains(axes, axis); });
    const auto along_axes = [&](Value* weight) { return axes.size() > 1 ? weight : spread(c, weight, axes, x); };
    Value* scaled = c.mul(normalized_by_batch(c, x, others), along_axes(scale));
    return c.cast(c.add(scaled, along_axes(offset)), compute_dtype(c));
  }
  const double epsilon = number(c, "epsilon");
  if (axes.size() > 1) {
    return c.cast(c.add(c.mul(c.sub(x, mean), c.div(scale, deviation(c, variance, epsilon))), offset),
                  compute_dtype(c));
  }
  require(x->rank() >= 2 && axes[0] > 0, "it can't normalise the batch axis");
  Ints order = all_axes(x);
  std::rotate(order.begin() + 1, order.begin() + axes[0], order.begin() + axes[0] + 1);
  Value* y = c.op("BatchNormalization", {c.transpose(x, order), scale, offset, mean, variance}, {{"epsilon", epsilon}});
  return c.cast(c.transpose(y, inverse_permutation(order)), compute_dtype(c));
}

Outputs layer_normalization(Context& c) {
  Value* x = wide_input(c);
  const Ints axes = normalized_axes(c, x);
  const Shape shape = permuted(x->shape(), axes);
  const double epsilon = number(c, "epsilon");
  Weights weights(c);
  Value* y = nullptr;
  if (c.flag("rms_scaling")) {
    // That has a scale and no offset whatever these say, and divides by the variance despite its name.
    c.ignore("scale");
    c.ignore("center");
    y = c.div(x, deviation(c, moments_of(c, x, axes).variance, epsilon));
    y = c.mul(y, spread(c, weights.next(shape, x->dtype()), axes, x));
  } else if (const Affine affine(c, weights, shape, x->dtype()); axes == axis_range(axes[0], x->rank())) {
    Value* scale = affine.scale != nullptr ? affine.scale : c.fill(c.sizes_of(x, axes), c.scalar_like(x, 1));
    y = c.op("LayerNormalization", {x, scale, affine.offset}, {{"axis", axes[0]}, {"epsilon", epsilon}});
  } else {
    y = affine.apply(c, standardized(c, x, axes, epsilon), axes);
  }
  weights.finish();
  return c.cast(y, compute_dtype(c));
}

Outputs rms_normalization(Context& c) {
  Value* x = wide_input(c);
  const Ints axes = normalized_axes(c, x);
  Weights weights(c);
  Value* scale = weights.next(permuted(x->shape(), axes), x->dtype());
  weights.finish();
  // Keras lets the scale broadcast from the end, wherever the axes are.
  Value* y = c.mul(rms_normalized(c, x, axes, number(c, "epsilon")), scale);
  return c.cast(y, compute_dtype(c));
}

Outputs group_normalization(Context& c) {
  require(kept_mask(c) == nullptr, "a mask is not supported");
  Value* x = wide_input(c);
  const int64_t stated_axis = c.int_attr("axis");
  const int64_t axis = normalize_axis(stated_axis, x->rank());
  require(stated_axis == -1 || stated_axis > 0, "Keras takes the wrong moments for axis {}", stated_axis);
  const int64_t channels = x->dim(axis).value();
  const int64_t groups = c.int_attr("groups") == -1 ? channels : c.int_attr("groups");
  require(groups > 0 && channels % groups == 0, "{} channels don't make {} groups", channels, groups);
  Weights weights(c);
  const Affine affine(c, weights, {channels}, x->dtype());
  weights.finish();
  Value* grouped = split_axis(c, x, axis, groups, channels / groups);
  Ints axes = axis_range(1, grouped->rank());
  std::erase(axes, axis);
  Value* y = merge_axes(c, standardized(c, grouped, axes, number(c, "epsilon")), axis, axis + 2);
  return c.cast(affine.apply(c, y, {axis}), compute_dtype(c));
}

Outputs unit_normalization(Context& c) {
  Value* x = real_input(c);
  return unit_length(c, x, normalized_axes(c, x), is_keras_3(c) ? 1e-12 : 1e-6);
}

}  // namespace

Family normalization_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"BatchNormalization", batch_normalization},
      {"GroupNormalization", group_normalization},
      {"LayerNormalization", layer_normalization},
      {"RMSNormalization", rms_normalization},
      {"UnitNormalization", unit_normalization},
  });
  return kTranslators;
}

Value* unit_length(Builder& b, Value* x, const Ints& axes, double least) {
  Value* norm = b.op("Sqrt", {b.reduce("ReduceSum", b.mul(x, x), axes, true)});
  return b.div(x, b.op("Max", {norm, b.scalar_like(x, least)}));
}

}  // namespace netgraft::keras
