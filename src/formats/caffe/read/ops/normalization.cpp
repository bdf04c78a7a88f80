// Layers that normalise or reduce.
#include <array>

#include "builder/statistics.hpp"
#include "formats/caffe/read/ops/families.hpp"

namespace netgraft::caffe {
namespace {

Value* normalize_by_batch(Layer& l, Value* x, double epsilon) {
  Ints axes = axis_range(0, x->rank());
  std::erase(axes, 1);
  return standardized(l, x, axes, epsilon);
}

/// The blobs are sums: of means, of variances, and of the weights with which those were added up.
Value* normalize_by_blobs(Layer& l, Value* x, double epsilon) {
  Value* means = l.take_blob({x->dim(1)});
  Value* variances = l.take_blob(means->shape());
  const auto total = constant_scalar(l.take_blob({1}));
  require(total.has_value(), "its third blob must be known when converting");
  const double factor = *total == 0 ? 0 : 1 / *total;
  return l.op("BatchNormalization",
              {x, l.fill(l.shape_of(means), l.real(1)), l.fill(l.shape_of(means), l.real(0)), l.affine(means, factor),
               l.affine(variances, factor)},
              {{"epsilon", epsilon}});
}

Outputs batch_norm(Layer& l) {
  l.ignore("moving_average_fraction");  // For training.
  const double epsilon = l.real_param("eps", 1e-5);
  if (l.flag("use_global_stats", !l.is_training())) return normalize_by_blobs(l, l.bottom(), epsilon);
  l.ignore_blobs();
  return normalize_by_batch(l, l.bottom(), epsilon);
}

/// Its blobs are a gain and a shift, into which the statistics are worked when training is over.
Value* segnet_batch_norm(Layer& l, Value* x) {
  if (l.enum_param("bn_mode", {"LEARN", "INFERENCE"}, "LEARN") == "LEARN") x = normalize_by_batch(l, x, 1e-9);
  Value* scaled = l.mul(x, l.aligned(l.take_blob({x->dim(1)}), x, 1));
  return l.add(scaled, l.aligned(l.take_blob({x->dim(1)}), x, 1));
}

/// Its blobs are a gain, a shift, the means and the variances, as in ONNX.
Value* pspnet_batch_norm(Layer& l, Value* x) {
  l.ignore("momentum");  // For training.
  require(l.flag("frozen") || !l.is_training(), "with 'phase: TRAIN' it needs 'frozen: true'");
  Values operands{x};
  while (operands.size() < 5) operands.push_back(l.take_blob({x->dim(1)}));
  return l.op("BatchNormalization", operands, {{"epsilon", l.real_param("eps", 1e-5)}});
}

/// Two families of forks have a layer named BN.
Outputs fork_batch_norm(Layer& l) {
  return l.has("bn_mode") || l.blob_count() == 2 ? segnet_batch_norm(l, l.bottom()) : pspnet_batch_norm(l, l.bottom());
}

Outputs local_response(Layer& l) {
  const int64_t size = l.positive_param("local_size", 5);
  require(size % 2 == 1, "its local_size should be odd, not {}", size);
  const double alpha = l.real_param("alpha", 1);
  const double beta = l.real_param("beta", 0.75);
  const double bias = l.real_param("k", 1);
  Value* x = l.image();
  if (l.enum_param("norm_region", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}, "ACROSS_CHANNELS") == "ACROSS_CHANNELS") {
    return l.op("LRN", {x}, {{"size", size}, {"alpha", alpha}, {"beta", beta}, {"bias", bias}});
  }
  Value* energy = l.op("AveragePool", {l.mul(x, x)},
                       {{"kernel_shape", Ints(2, size)}, {"pads", Ints(4, size / 2)}, {"count_include_pad", 1}});
  // Here Caffe adds 1, whatever `k` is.
  return l.mul(x, l.op("Pow", {l.affine(energy, alpha, 1), l.real(-beta)}));
}

Outputs mean_variance(Layer& l) {
  require(l.bottom()->rank() <= 4, "its bottom has more than 4 axes");
  Value* x = l.unsqueeze(l.bottom(), axis_range(l.bottom()->rank(), 4));
  const Ints axes = axis_range(l.flag("across_channels") ? 1 : 2, 4);
  const double epsilon = l.real_param("eps", 1e-9);
  const Moments moments = moments_of(l, x, axes);
  if (!l.flag("normalize_variance", true)) return moments.centred;
  return l.div(moments.centred, l.affine(l.op("Sqrt", {moments.variance}), 1, epsilon));
}

/// SSD's.
Outputs normalize(Layer& l) {
  Value* x = l.bottom();
  Value* gain = l.take_blob({l.flag("channel_shared", true) ? 1 : x->dim(1)});
  const Ints axes = axis_range(1, l.flag("across_spatial", true) ? x->rank() : 2);
  Value* energy = l.affine(l.reduce("ReduceSumSquare", x, axes, true), 1, l.real_param("eps", 1e-10));
  Value* unit = l.div(x, l.op("Sqrt", {energy}));
  return l.mul(unit, l.aligned(gain, x, 1));
}

Outputs softmax(Layer& l) { return l.op("Softmax", l.bottoms(), {{"axis", l.axis_param("axis", 1)}}); }

Outputs reduction(Layer& l) {
  const std::string_view operation = l.enum_param("operation", {"SUM", "ASUM", "SUMSQ", "MEAN"}, "SUM", 1);
  const std::string_view op = operation == "SUM"     ? "ReduceSum"
                              : operation == "ASUM"  ? "ReduceL1"
                              : operation == "SUMSQ" ? "ReduceSumSquare"
                                                     : "ReduceMean";
  const Ints axes = axis_range(l.axis_param("axis", 0), l.bottom()->rank());
  return l.affine(l.reduce(op, l.bottom(), axes, false), l.real_param("coeff", 1));
}

/// The greatest values and their positions. Of equal values Caffe takes the last first, and ONNX's TopK the first.
Values greatest(Layer& l, Value* x, int64_t axis, int64_t count) {
  require(x->dim(axis).constant().value_or(count) >= count, "its top_k of {} is more than there are", count);
  if (count == 1 && l.target_opset() >= 12) {
    Value* positions = l.op("ArgMax", {x}, {{"axis", axis}, {"select_last_index", 1}});
    return {l.reduce("ReduceMax", x, {axis}, true), l.cast(positions, DType::Float32)};
  }
  Value* last = l.squeeze(l.sub(l.sizes_of(x, {axis}), l.integer(1)), {0});
  Value* reversed = l.gather(x, l.op("Range", {last, l.integer(-1), l.integer(-1)}), axis);
  const Values best = l.op_n("TopK", {reversed, l.ints({count})}, 2, {{"axis", axis}});
  return {best[0], l.cast(l.sub(last, best[1]), DType::Float32)};
}

Outputs arg_max(Layer& l) {
  const int64_t count = l.positive_param("top_k", 1);
  const bool gives_values = l.flag("out_max_val");
  if (l.has("axis")) return greatest(l, l.bottom(), l.axis_param("axis", 0), count)[gives_values ? 0 : 1];
  const Values best = greatest(l, l.unsqueeze(l.as_matrix(l.bottom(), 1), {1}), 2, count);
  Value* top = gives_values ? l.concat({best[1], best[0]}, 1) : best[1];
  return l.unsqueeze(top, axis_range(3, std::max<int64_t>(l.bottom()->rank(), 3)));
}

}  // namespace

Family normalization_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"ArgMax", layer<arg_max>},
      {"BN", layer<fork_batch_norm>},
      {"BatchNorm", layer<batch_norm>},
      {"LRN", layer<local_response>},
      {"MVN", layer<mean_variance>},
      {"Normalize", layer<normalize>},
      {"Reduction", layer<reduction>},
      {"Softmax", layer<softmax>},
  });
  return kTranslators;
}

}  // namespace netgraft::caffe
