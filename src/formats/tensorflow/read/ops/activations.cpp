// Activations, normalisation and losses.
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"

namespace netgraft::tensorflow {
namespace {

Outputs relu(Context& c) {
  Value* x = c.input(0);
  if (is_float(x->dtype())) return c.op("Relu", {x});
  return is_unsigned(x->dtype()) ? x : widened_op(c, "Max", {x, c.scalar_like(x, 0)});
}

Outputs relu6(Context& c) {
  Value* x = c.input(0);
  if (is_float(x->dtype())) return c.clip(x, c.scalar_like(x, 0), c.scalar_like(x, 6));
  return widened_op(c, "Min", {relu(c).values[0], c.scalar_like(x, 6)});
}

/// Runtimes have few activations in float64, so there they are written out.
bool is_double(const Value* x) { return x->dtype() == DType::Float64; }

/// `x` where it is positive, and elsewhere `slope` times `below`.
Value* rectify(Builder& b, Value* x, double slope, Value* below) {
  return b.op("Where", {compare(b, "Greater", x, 0), x, times(b, below, slope)});
}

Outputs leaky_relu(Context& c) {
  Value* x = c.input(0);
  const double slope = c.real_attr("alpha", 0.2F);
  return is_double(x) ? rectify(c, x, slope, x) : c.op("LeakyRelu", {x}, {{"alpha", slope}});
}

Outputs elu(Context& c) {
  Value* x = c.input(0);
  return is_double(x) ? rectify(c, x, 1, exp_minus_one(c, x)) : c.op("Elu", {x});
}

Outputs selu(Context& c) {
  Value* x = c.input(0);
  if (!is_double(x)) return c.op("Selu", {x});
  return c.mul(rectify(c, x, 1.6732632423543772, exp_minus_one(c, x)), c.scalar_like(x, 1.0507009873554805));
}

Outputs softplus(Context& c) {
  Value* x = c.input(0);
  if (!is_double(x)) return c.op("Softplus", {x});
  return c.op("Add", {c.op("Relu", {x}), log_one_plus(c, c.op("Exp", {c.op("Neg", {c.op("Abs", {x})})}))});
}

Outputs softsign(Context& c) {
  Value* x = c.input(0);
  return is_double(x) ? c.div(x, c.add(c.op("Abs", {x}), c.scalar_like(x, 1))) : c.op("Softsign", {x});
}

Value* over_last_axis(Builder& b, std::string_view op, Value* x) {
  return b.op(op, {x}, {{"axis", x->has_rank() ? x->rank() - 1 : -1}});
}

template <OpName op>
Outputs softmax(Context& c) {
  return over_last_axis(c, op.view(), c.input(0));
}

/// A vector of channels, shaped to broadcast against a tensor in `format`.
Value* along_channels(Builder& b, Value* vector, const DataFormat& format) {
  return b.unsqueeze(vector, axis_range(1, format.rank - format.channel_axis()));
}

Outputs bias_add(Context& c) {
  Value* x = c.input(0);
  if (c.choice_attr("data_format", {"NHWC", "NCHW"}) == "NHWC") return c.add(x, c.input(1));
  require(x->rank() >= 2, "its input has rank {}", x->rank());
  return c.add(x, along_channels(c, c.input(1), {.rank = x->rank(), .channels_first = true}));
}

bool is_filled_with(const Value* value, double number) {
  if (value->constant) return value->constant->uniform_value() == number;
  const Node* fill = value->produced_by("ConstantOfShape");
  return fill != nullptr && fill_value(*fill).uniform_value() == number;
}

/// Keras normalises layers as one image of [1, rows, features, 1] with channels first. Null for anything else.
Value* as_layer_normalization(Builder& b, Value* x, const DataFormat& format, double epsilon) {
  const auto features = to_ints(std::span(x->shape()).subspan(2));
  if (!format.channels_first || x->dim(0) != 1 || !features) return nullptr;
  Value* ones = b.fill(b.ints(*features), b.scalar_like(x, 1));
  return b.op("LayerNormalization", {x, ones}, {{"axis", 2}, {"epsilon", epsilon}});
}

/// Returns the result, and the running mean and variance.
Values normalize_by_batch(Context& c, Value* x, const DataFormat& format, double epsilon, double update_rate) {
  Ints axes = format.spatial_axes();
  axes.insert(axes.begin(), 0);
  const Moments moments = moments_of(c, x, axes);
  Value* y = as_layer_normalization(c, x, format, epsilon);
  if (y == nullptr) y = c.div(moments.centred, deviation(c, moments.variance, epsilon));
  if (!is_filled_with(c.input(1), 1)) y = c.mul(y, along_channels(c, c.input(1), format));
  if (!is_filled_with(c.input(2), 0)) y = c.add(y, along_channels(c, c.input(2), format));
  if (!c.is_output_used(1) && !c.is_output_used(2)) return {y};

  const auto updated = [&](Value* old, Value* statistic) {
    statistic = c.squeeze(statistic, axes);
    if (update_rate == 1) return statistic;
    Value* kept = c.mul(old, c.scalar_like(x, 1 - update_rate));
    return c.add(kept, c.mul(statistic, c.scalar_like(x, update_rate)));
  };
  // The running variance is the unbiased one.
  Value* one = c.scalar_like(x, 1);
  Value* count = c.cast(count_along(c, x, axes), x->dtype());
  Value* correction = c.div(count, c.op("Max", {c.sub(count, one), one}));
  return {y, updated(c.input(3), moments.mean), updated(c.input(4), c.mul(moments.variance, correction))};
}

Outputs batch_norm(Context& c) {
  const std::string name = c.choice_attr("data_format", {"NHWC", "NCHW", "NDHWC", "NCDHW"});
  const DataFormat format{.rank = std::ssize(name), .channels_first = name.starts_with("NC")};
  const double epsilon = c.real_attr("epsilon", 1e-4);
  const double update_rate = c.real_attr("exponential_avg_factor", 1.0);
  // An image of 16 bits is normalised in the type of the parameters.
  Value* x = c.cast(of_rank(c, c.input(0), format.rank), c.input(1)->dtype());
  Values results;
  if (c.flag("is_training", true)) {
    results = normalize_by_batch(c, x, format, epsilon, update_rate);
  } else {
    require(of_rank(c, c.input(3), 1)->dim(0) != 0, "it is not training, but has no stored mean and variance");
    Value* y = c.op("BatchNormalization", {format.to_onnx(c, x), c.input(1), c.input(2), c.input(3), c.input(4)},
                    {{"epsilon", epsilon}});
    results = {format.from_onnx(c, y), c.input(3), c.input(4)};
  }
  results[0] = c.cast(results[0], c.input(0)->dtype());
  return results;
}

/// From before 2016, and still in the Inception graphs of that time.
Outputs retired_batch_norm(Context& c) {
  Value* x = DataFormat{4}.to_onnx(c, c.input(0));
  Value* scale = c.flag("scale_after_normalization") ? c.input(4) : c.fill(c.shape_of(c.input(4)), c.scalar_like(x, 1));
  return c.channels_last(c.op("BatchNormalization", {x, scale, c.input(3), c.input(1), c.input(2)},
                              {{"epsilon", c.real_attr("variance_epsilon")}}));
}

Outputs local_response_norm(Context& c) {
  const int64_t radius = c.int_attr("depth_radius", 5);
  require(radius >= 0 && radius <= INT32_MAX, "depth_radius {} is out of range", radius);
  const int64_t size = (2 * radius) + 1;
  // ONNX scales the mean of the squares, and TensorFlow their sum.
  const Attributes attributes{{"size", size},
                              {"alpha", c.real_attr("alpha", 1.0) * static_cast<double>(size)},
                              {"beta", c.real_attr("beta", 0.5)},
                              {"bias", c.real_attr("bias", 1.0)}};
  return c.channels_last(c.op("LRN", {DataFormat{4}.to_onnx(c, c.input(0))}, attributes));
}

Outputs l2_loss(Context& c) {
  Value* x = c.input(0);
  return c.mul(c.op("ReduceSum", {c.mul(x, x)}, {{"keepdims", 0}}), c.scalar_like(x, 0.5));
}

/// Returns the loss and its gradient.
Outputs cross_entropy(Context& c) {
  Value* logits = c.input(0);
  Value* labels = c.input(1);
  // The operands broadcast before anything is normalised.
  if (logits->rank() != 2 || logits->dim(1) != labels->dim(-1)) logits = c.op("Expand", {logits, c.shape_of(labels)});
  Value* weighted = c.mul(labels, over_last_axis(c, "LogSoftmax", logits));
  return {c.op("Neg", {c.reduce("ReduceSum", weighted, {1}, false)}),
          c.sub(over_last_axis(c, "Softmax", logits), labels)};
}

Outputs sparse_cross_entropy(Context& c) {
  c.ignore("Tlabels");  // The type of an operand.
  Value* logits = of_rank(c, c.input(0), 2);
  Value* labels = c.unsqueeze(c.cast(of_rank(c, c.input(1), 1), DType::Int64), {1});
  Value* chosen = c.op("GatherElements", {over_last_axis(c, "LogSoftmax", logits), labels}, {{"axis", 1}});

  Value* one_hot = c.cast(c.op("Equal", {labels, positions(c, size_of(c, logits, 1))}), logits->dtype());
  return {c.op("Neg", {c.squeeze(chosen, {1})}), c.sub(over_last_axis(c, "Softmax", logits), one_hot)};
}

}  // namespace

Family activation_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"BatchNormWithGlobalNormalization", retired_batch_norm},
      {"BiasAdd", bias_add},
      {"BiasAddV1", direct<"Add">},
      {"Elu", elu},
      {"FusedBatchNorm", batch_norm},
      {"FusedBatchNormV2", batch_norm},
      {"FusedBatchNormV3", batch_norm},
      {"L2Loss", l2_loss},
      {"LRN", local_response_norm},
      {"LeakyRelu", leaky_relu},
      {"LogSoftmax", softmax<"LogSoftmax">},
      {"Relu", relu},
      {"Relu6", relu6},
      {"Selu", selu},
      {"Sigmoid", direct<"Sigmoid">},
      {"Softmax", softmax<"Softmax">},
      {"SoftmaxCrossEntropyWithLogits", cross_entropy},
      {"Softplus", softplus},
      {"Softsign", softsign},
      {"SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy},
      {"Tanh", direct<"Tanh">},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
