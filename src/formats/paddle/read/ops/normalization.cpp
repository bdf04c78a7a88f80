// Layers as they act at inference, whatever their is_test says. Paddle Inference overrides it too.
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "formats/paddle/read/ops/layers.hpp"

namespace netgraft::paddle {
namespace {

/// Operand `index` in the type of `x`, or `neutral` for each channel where it is omitted.
Value* per_channel(Context& c, size_t index, Value* x, double neutral) {
  if (c.optional_input(index) != nullptr) return c.cast(flattened(c, c.input(index)), x->dtype());
  Value* channels = c.sizes_of(x, {1});
  return c.fill(channels, c.scalar_like(x, neutral));
}

Attribute epsilon_of(Context& c) { return {"epsilon", c.real_attr("epsilon", 1e-5)}; }

Outputs batch_norm(Context& c) {
  c.ignore("momentum");
  Value* x = image_input(c);
  Value* mean = per_channel(c, 1, x, 0);
  Value* variance = per_channel(c, 2, x, 1);
  const bool uses_stored = c.flag("use_global_stats");
  if (c.flag("trainable_statistics") && !uses_stored) {
    Ints axes = all_axes(x);
    axes.erase(axes.begin() + normalize_axis(1, x->rank()));
    const Moments moments = moments_of(c, x, axes);
    mean = c.squeeze(moments.mean, axes);
    variance = c.squeeze(moments.variance, axes);
  }
  const Values operands{x, per_channel(c, 3, x, 1), per_channel(c, 4, x, 0), mean, variance};
  return in_layout(c, c.op("BatchNormalization", operands, {epsilon_of(c)}));
}

Outputs instance_norm(Context& c) {
  c.ignore("momentum");
  c.ignore("data_format");  // Python passes it on, but the kernel takes axis 1 whatever it says.
  Value* x = c.input(0);
  const Ints added = x->rank() == 2 ? Ints{2} : Ints();
  const Values operands{c.unsqueeze(x, added), per_channel(c, 1, x, 1), per_channel(c, 2, x, 0)};
  return c.squeeze(c.op("InstanceNormalization", operands, {epsilon_of(c)}), added);
}

Outputs group_norm(Context& c) {
  Value* x = image_input(c);
  return in_layout(c, c.op("GroupNormalization", {x, per_channel(c, 1, x, 1), per_channel(c, 2, x, 0)},
                           {epsilon_of(c), {"num_groups", c.int_attr("groups")}}));
}

/// Paddle keeps the scale and the bias flat.
Outputs layer_norm(Context& c) {
  Value* x = c.input(0);
  const int64_t axis = normalize_axis(c.int_attr("begin_norm_axis", 1), x->rank());
  Value* shape = c.sizes_of(x, axis_range(axis, x->rank()));
  const auto shaped = [&](size_t index) -> Value* {
    Value* flat = c.optional_input(index);
    if (flat == nullptr) return nullptr;
    flat = c.cast(flat, x->dtype());
    return axis == x->rank() - 1 && flat->rank() == 1 ? flat : c.reshape(flat, shape);
  };
  Value* scale = shaped(1);
  if (scale == nullptr) scale = c.fill(shape, c.scalar_like(x, 1));
  return c.op("LayerNormalization", {x, scale, shaped(2)}, {{"axis", axis}, epsilon_of(c)});
}

Outputs affine_channel(Context& c) {
  Value* x = c.input(0);
  // Unlike in other operators, the default layout has its channels last.
  const bool is_first = c.choice_attr("data_layout", {"AnyLayout", "NCHW", "NHWC"}) == "NCHW";
  const auto aligned = [&](size_t index) { return is_first ? along_channels(c, c.input(index), x) : c.input(index); };
  Value* scaled = c.mul(x, aligned(1));
  return c.add(scaled, aligned(2));
}

Outputs data_norm(Context& c) {
  // These shape the running sums in training. A matrix has the same layout either way.
  for (const char* name : {"epsilon", "summary_decay_rate", "sync_stats", "data_layout"}) c.ignore(name);
  require(c.input(0)->rank() == 2, "only a matrix is supported");
  const int64_t slot_size = c.int_attr("slot_dim", -1);
  Value* means = c.div(c.input(2), c.input(1));
  Value* scales = c.op("Sqrt", {c.div(c.input(1), c.input(3))});
  Value* y = c.mul(c.sub(c.input(0), means), scales);
  if (c.flag("enable_scale_and_shift")) y = c.add(c.mul(y, c.input(4)), c.input(5));
  if (slot_size > 0) {
    // A slot whose first number is zero was never shown, and gives zeros.
    Value* size = c.integer(slot_size);
    Value* firsts = c.mul(c.div(positions(c, size_of(c, y, 1)), size), size);
    Value* is_unseen = compare(c, "Less", c.op("Abs", {c.gather(c.input(0), firsts, 1)}), 1e-7);
    y = c.where(is_unseen, c.scalar_like(y, 0), y);
  }
  return {y, means, scales};
}

/// ONNX divides alpha by the size, and Paddle doesn't.
Outputs local_response_norm(Context& c) {
  const int64_t size = c.int_attr("n", 5);
  const Attributes attributes{{"size", size},
                              {"alpha", c.real_attr("alpha", 1e-4) * static_cast<double>(size)},
                              {"beta", c.real_attr("beta", 0.75)},
                              {"bias", c.real_attr("k", 2)}};
  return in_layout(c, c.op("LRN", {image_input(c)}, attributes));
}

Outputs dropout(Context& c) {
  c.ignore("seed");
  c.ignore("fix_seed");
  Value* x = c.input(0);
  Value* rate = scalar_argument(c, 2, either_name(c, "p", "dropout_prob"), x->dtype(), 0.5);
  const std::string mode =
      c.choice_attr(either_name(c, "mode", "dropout_implementation"), {"downgrade_in_infer", "upscale_in_train"});
  return mode == "upscale_in_train" ? x : c.mul(x, c.sub(c.scalar_like(x, 1), rate));
}

/// The results are the probabilities and the loss.
Outputs cross_entropy(Context& c) {
  c.ignore("numeric_stable_mode");
  Value* x = c.input(0);
  Value* labels = c.input(1);
  const int64_t axis = normalize_axis(c.int_attr("axis", -1), x->rank());
  const auto ignored = static_cast<double>(c.int_attr("ignore_index", -100));
  const bool takes_logits = c.flag("use_softmax", true);
  Value* probabilities = takes_logits ? c.op("Softmax", {x}, {{"axis", axis}}) : x;
  Value* surprise = c.op("Neg", {takes_logits ? c.op("LogSoftmax", {x}, {{"axis", axis}}) : c.op("Log", {x})});
  Value* weights = labels;
  if (!c.flag("soft_label")) {
    labels = c.cast(labels->rank() == x->rank() ? c.squeeze(labels, {axis}) : labels, DType::Int64);
    labels = c.op("Where", {compare(c, "Equal", labels, ignored), c.integer(-1), labels});
    weights = c.cast(one_hot_mask(c, labels, size_of(c, x, axis), axis), x->dtype());
  }
  // An impossible class costs nothing unless it is the label.
  Value* terms = c.op("Where", {c.cast(weights, DType::Bool), c.mul(weights, surprise), c.scalar_like(x, 0)});
  return {probabilities, c.reduce("ReduceSum", terms, {axis}, true)};
}

/// Divides the weight by an estimate of its largest singular value, which power iteration refines from U and V.
Outputs spectral_norm(Context& c) {
  Value* weight = c.input(0);
  const double epsilon = c.real_attr("eps", 1e-12);
  const auto unit = [&](Value* x) {
    return c.div(x, c.add(c.reduce("ReduceL2", x, {0}, true), c.scalar_like(x, epsilon)));
  };
  Value* columns = merge_axes(c, with_axes_last(c, weight, {c.int_attr("dim", 0)}), 0, weight->rank() - 1);
  Value* u = flattened(c, c.input(1));
  Value* v = flattened(c, c.input(2));
  const int64_t steps = c.int_attr("power_iters", 1);
  require(steps <= 1000, "{} power iterations are too many", steps);
  for (int64_t step = 0; step < steps; ++step) {
    v = unit(c.op("MatMul", {columns, u}));
    u = unit(c.op("MatMul", {v, columns}));
  }
  return c.div(weight, c.reduce("ReduceSum", c.mul(c.op("MatMul", {v, columns}), u), {0}, false));
}

}  // namespace

Family normalization_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"affine_channel", "affine_channel", affine_channel, "X Scale Bias"},
      {"batch_norm batch_norm_ sync_batch_norm_", "batch_norm sync_batch_norm", batch_norm,
       "X Mean Variance Scale Bias MomentumTensor", "Y"},
      {"cross_entropy_with_softmax", "softmax_with_cross_entropy", cross_entropy, "Logits Label", "Softmax Loss"},
      {"", "data_norm", data_norm, "X BatchSize BatchSum BatchSquareSum scale_w bias", "Y Means Scales"},
      {"dropout", "dropout", dropout, "X Seed dropout_prob"},
      {"group_norm", "group_norm", group_norm, "X Scale Bias", "Y"},
      {"instance_norm", "instance_norm", instance_norm, "X Scale Bias", "Y"},
      {"layer_norm", "layer_norm", layer_norm, "X Scale Bias", "Y"},
      {"", "lrn", local_response_norm},
      {"spectral_norm", "spectral_norm", spectral_norm, "Weight U V"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
