// Folds per-channel scales and shifts into the weights and bias of the layer before them.
#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/rounding.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/rewrites/patterns.hpp"

namespace netgraft {
namespace {

/// Larger weights that something else reads too are not scaled, since they would then be stored twice.
constexpr uint64_t kLargestCopiedWeights = 64 << 10;

/// y = x * scale + shift, with one entry for each channel.
struct ChannelMap {
  Reals scale;
  Reals shift;
};

bool all_equal(const Reals& values, double number) { return std::ranges::count(values, number) == std::ssize(values); }

/// How many elements of a tensor lie at the ends of its type's range.
struct Extremes {
  int64_t zero = 0;
  int64_t underflowed = 0;  ///< With the zeros.
  int64_t not_finite = 0;
};

Extremes extremes_of(const Tensor& tensor) {
  Extremes found;
  const double smallest = smallest_precise(tensor.dtype());
  tensor.stream_reals([&](std::span<const double> values, int64_t /*first*/) {
    for (const double value : values) {
      found.zero += value == 0 ? 1 : 0;
      found.underflowed += std::abs(value) < smallest ? 1 : 0;
      found.not_finite += std::isfinite(value) ? 0 : 1;
    }
  });
  return found;
}

/// The entries of a constant that varies along `axis` alone when it is broadcast to `rank`.
std::optional<Reals> per_channel(const Value* value, int64_t rank, int64_t axis, int64_t channels) {
  if (value == nullptr || !value->constant || !is_float(value->dtype()) || value->rank() > rank) return std::nullopt;
  const Tensor& tensor = *value->constant;
  if (tensor.count() == 1) return Reals(channels, tensor.reals()[0]);
  const int64_t own_axis = axis - (rank - tensor.rank());
  if (tensor.count() != channels || own_axis < 0 || tensor.shape()[own_axis] != channels) return std::nullopt;
  return tensor.reals();
}

bool is_inference_batch_norm(const Node& node) {
  return node.op == "BatchNormalization" && has_one_result(node) && !node.attributes.flag("training_mode") &&
         node.attributes.flag("spatial", true);
}

std::optional<ChannelMap> batch_norm_map(const Node& node, int64_t channels) {
  std::array<Reals, 4> operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto values = per_channel(node.input(i + 1), 1, 0, channels);
    if (!values) return std::nullopt;
    operands[i] = *values;
  }
  auto& [scale, shift, mean, variance] = operands;
  for (int64_t c = 0; c < channels; ++c) {
    scale[c] /= std::sqrt(variance[c] + node.attributes.real("epsilon", 1e-5));
    shift[c] -= mean[c] * scale[c];
  }
  return ChannelMap{scale, shift};
}

/// What `node` does to its operand `index`, whose channels lie along `axis`.
std::optional<ChannelMap> channel_map(const Node& node, size_t index, int64_t axis, int64_t channels) {
  if (node.op == "BatchNormalization") {
    return index == 0 && axis == 1 && is_inference_batch_norm(node) ? batch_norm_map(node, channels) : std::nullopt;
  }
  auto values = per_channel(node.input(1 - index), node.input(index)->rank(), axis, channels);
  if (!values || node.attributes.has("axis") || (node.op == "Div" && index == 1)) return std::nullopt;
  for (double& value : *values) {
    if (node.op == "Div") value = 1 / value;
    if (node.op == "Sub" && index == 0) value = -value;
  }
  if (node.op == "Mul" || node.op == "Div") return ChannelMap{*values, Reals(channels, 0)};
  return ChannelMap{Reals(channels, node.op == "Sub" && index == 1 ? -1 : 1), *values};
}

/// A node whose input 1 scales each output channel, and whose input 2, if it has one, is added to it.
struct Layer {
  int64_t axis;
  /// A shape of the weights, and one of the scales that broadcasts against it.
  Ints weight_view;
  Ints scale_view;
};

std::optional<Layer> layer_of(const Node& node) {
  const Value* weights = node.input(1);
  if (weights == nullptr || !weights->constant || !is_float(weights->dtype()) || !has_one_result(node))
    return std::nullopt;
  if (!node.output()->has_rank() || weights->constant->count() == 0) return std::nullopt;
  const Ints& shape = weights->constant->shape();
  const int64_t count = weights->constant->count();
  const int64_t last = node.output()->rank() - 1;
  if (node.op == "Conv" || (node.op == "Gemm" && node.attributes.flag("transB"))) {
    return Layer{1, {shape[0], count / shape[0]}, {shape[0], 1}};
  }
  if (node.op == "ConvTranspose") {
    const int64_t groups = node.attributes.integer("group", 1);
    if (groups < 1 || shape[0] % groups != 0) return std::nullopt;
    return Layer{1, {groups, shape[0] / groups, shape[1], count / shape[0] / shape[1]}, {groups, 1, shape[1], 1}};
  }
  if ((node.op == "Gemm" || node.op == "MatMul") && shape.size() == 2) return Layer{last, shape, {shape[1]}};
  if (shape.size() != 1) return std::nullopt;
  if (node.op == "InstanceNormalization" || is_inference_batch_norm(node)) return Layer{1, shape, shape};
  if (node.op == "LayerNormalization" && normalize_axis(node.attributes.integer("axis", -1), last + 1) == last) {
    return Layer{last, shape, shape};
  }
  return std::nullopt;
}

/// Weight decay leaves some channels of a trained layer with a scale like 1e-40. Nothing gets through those.
int64_t dead_channels(const Reals& scale) {
  const double largest = std::abs(std::ranges::max(scale, {}, [](double s) { return std::abs(s); }));
  return std::ranges::count_if(scale, [&](double s) { return std::abs(s) <= largest * 0x1p-64; });
}

/// Whether scaling makes no weight overflow, and few underflow. Trained layers always have some near 0.
bool stays_in_range(const Tensor& weights, const Tensor& scaled, const Reals& scale) {
  constexpr int64_t kLargestAlwaysRead = 1 << 12;
  const DType dtype = weights.dtype();
  const bool is_moderate = std::ranges::all_of(scale, [&](double s) { return s == 0 || is_moderate_factor(s, dtype); });
  if (dtype == DType::Float16 && !is_moderate) return false;
  if (dtype != DType::Float16 && is_moderate && weights.count() > kLargestAlwaysRead) return true;
  const Extremes before = extremes_of(weights);
  const Extremes after = extremes_of(scaled);
  const int64_t switched_off = dead_channels(scale) * (weights.count() / std::ssize(scale));
  const int64_t in_use = weights.count() - before.zero;
  const int64_t underflowed = after.underflowed - switched_off;
  return after.not_finite == 0 && underflowed - before.underflowed <= in_use / 16 &&
         underflowed - before.zero <= in_use / 2;
}

/// Null if the weights would overflow or underflow.
Value* scaled_weights(Rewriter& r, const Value& weights, const Layer& layer, const Reals& scale) {
  const DType exact = weights.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const Tensor factors = Tensor::of_reals(exact, layer.scale_view, scale);
  const Value* product =
      r.cast(r.mul(r.cast(r.constant(weights.constant->reshaped(layer.weight_view)), exact), r.constant(factors)),
             weights.dtype());
  const Extremes of_factors = extremes_of(factors);
  if (of_factors.not_finite > 0 || of_factors.underflowed > dead_channels(scale)) return nullptr;
  if (!product->constant || !stays_in_range(*weights.constant, *product->constant, scale)) return nullptr;
  return r.graph().add_constant(product->constant->reshaped(weights.constant->shape()), weights.name);
}

/// Whether the layer's result is rounded in a way that depends on the runtime already.
bool is_inexact(const Node& host) { return host.op.ends_with("Normalization") || looks_trained(*host.input(1)); }

/// Whether `bias` may become the layer's own. A matrix product may then start its sum from it, and not add it last.
bool may_join_sum(const Reals& bias, const Node& host, const Value* result, const Rewriter& r) {
  const DType dtype = result->dtype();
  const bool is_epsilon = std::ranges::all_of(bias, [&](double term) { return term == 0 || drowns(term, 1, dtype); });
  if (!r.may_move(result)) return host.op != "MatMul" && host.op != "Gemm" && !is_epsilon && is_inexact(host);
  const bool is_large = std::ranges::any_of(bias, [&](double term) { return is_large_offset(term, dtype); });
  return (!is_epsilon && !is_large) || is_inexact(host);
}

/// Whether a layer with `bias` gives the same values, in floating point, once `map` is folded into it.
bool keeps_values(const ChannelMap& map, const Node& host, const Reals& bias, const Value* result, const Rewriter& r) {
  const bool shifts = !all_equal(map.shift, 0);
  if (std::ranges::all_of(map.scale, is_power_of_two) && (!shifts || all_equal(bias, 0))) {
    return !shifts || may_join_sum(map.shift, host, result, r);
  }
  if (!r.may_move(result) || !is_inexact(host)) return false;
  // A few channels of any trained layer are odd, and within its own rounding. An epsilon or an offset concerns most.
  const bool may_be_epsilon = all_equal(map.shift, map.shift[0]);
  size_t spoiled = 0;
  for (size_t c = 0; c < bias.size(); ++c) {
    const double scaled_bias = bias[c] * map.scale[c];
    const bool is_lost = may_be_epsilon && drowns(map.shift[c], scaled_bias, result->dtype());
    const bool cancels =
        is_large_offset(scaled_bias, result->dtype()) || is_large_offset(map.shift[c], result->dtype());
    if (is_lost || cancels) ++spoiled;
  }
  return spoiled <= bias.size() / 4;
}

bool fuse_into(Node& node, size_t index, const Node& host, const Ints& permutation, Rewriter& r) {
  const auto layer = layer_of(host);
  if (!layer) return false;
  const int64_t channels = element_count(layer->scale_view);
  const int64_t axis = permutation.empty() ? layer->axis : inverse_permutation(permutation)[layer->axis];
  const auto map =
      host.output()->dim(layer->axis) == channels ? channel_map(node, index, axis, channels) : std::nullopt;
  if (!map) return false;
  const Value& weights = *host.input(1);
  const bool scales = !all_equal(map->scale, 1);
  if (scales && !weights.has_one_use() && weights.constant->byte_size() > kLargestCopiedWeights) return false;
  const bool has_bias = host.input(2) != nullptr || !all_equal(map->shift, 0);
  const bool becomes_gemm = has_bias && host.op == "MatMul";
  if (becomes_gemm && (host.output()->rank() != 2 || weights.dtype() == DType::BFloat16)) return false;
  auto bias = host.input(2) != nullptr ? per_channel(host.input(2), 2, 1, channels) : Reals(channels, 0);
  if (!bias) return false;

  for (double& term : *bias) term *= host.attributes.real("beta", 1);
  // Runtimes round a batch norm's scale and shift in ways of their own.
  if (node.op == "BatchNormalization" && !r.may_move(node.output())) return false;
  if (!keeps_values(*map, host, *bias, node.output(), r)) return false;
  for (int64_t c = 0; c < channels; ++c) (*bias)[c] = ((*bias)[c] * map->scale[c]) + map->shift[c];
  const Tensor new_bias = Tensor::of_reals(weights.dtype(), {channels}, *bias);
  if (extremes_of(new_bias).not_finite > 0) return false;
  Values inputs = host.inputs();
  if (scales) inputs[1] = scaled_weights(r, weights, *layer, map->scale);
  if (inputs[1] == nullptr) return false;
  if (has_bias) {
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] =
        r.graph().add_constant(new_bias, host.input(2) != nullptr ? host.input(2)->name : weights.name + "_bias");
  }
  r.origin = host.origin;
  Value* result = becomes_gemm ? r.op("Gemm", inputs) : r.copy(host, inputs)[0];
  if (result->producer() != nullptr) result->producer()->attributes.erase("beta");
  return r.replace(node, permutation.empty() ? result : r.transpose(result, permutation));
}

bool fuse_channel_map(Node& node, Rewriter& r) {
  for (const size_t index : {0, 1}) {
    const Node* host = sole_producer(node.input(index));
    if (host == nullptr || !node.input(index)->has_rank()) continue;
    Ints permutation;
    if (host->op == "Transpose") {
      permutation = *permutation_of(*host);
      host = sole_producer(host->input(0));
    }
    // A host that is about to be folded has nothing to gain.
    if (host == nullptr || host->input(0) == nullptr || host->input(0)->constant) continue;
    if (fuse_into(node, index, *host, permutation, r)) return true;
  }
  return false;
}

/// For the cases that the above leaves: weights or a bias that aren't constants, or a bias for each row.
bool fuse_matmul_add(Node& node, Rewriter& r) {
  for (const size_t index : {0, 1}) {
    const Node* matmul = sole_producer(node.input(index), "MatMul");
    Value* addend = node.required_input(1 - index);
    if (matmul == nullptr || !addend->has_rank() || addend->rank() > 2 || node.attributes.has("axis")) continue;
    if (!is_float(addend->dtype()) || addend->dtype() == DType::BFloat16 || (!addend->constant && addend->rank() > 1))
      continue;
    const auto is_matrix = [](const Value* x) { return x->has_rank() && x->rank() == 2; };
    if (!std::ranges::all_of(matmul->inputs(), is_matrix)) continue;
    bool fits = true;
    for (int64_t axis = -addend->rank(); axis < 0; ++axis) {
      fits = fits && (addend->dim(axis) == 1 || addend->dim(axis) == matmul->output()->dim(axis));
    }
    if (!fits) continue;
    if (addend->constant ? !may_join_sum(addend->constant->reals(), *matmul, node.output(), r)
                         : !r.may_move(node.output()))
      continue;
    r.origin = matmul->origin;
    return r.replace(node, r.op("Gemm", {matmul->input(0), matmul->input(1), addend}));
  }
  return false;
}

}  // namespace

Rewrites linear_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"fuse-batch-norm", "BatchNormalization", fuse_channel_map},
      {"fuse-bias", "Add Sub", fuse_channel_map},
      {"fuse-scale", "Div Mul", fuse_channel_map},
      {"fuse-bias", "Add", fuse_matmul_add},
  });
  return kRewrites;
}

}  // namespace netgraft
