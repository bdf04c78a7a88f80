// Folds per-channel scales and shifts into the weights and bias of the layer before them.
#include <algorithm>
#include <array>
#include <cmath>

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
bool all_finite(const Tensor& tensor) {
  bool finite = true;
  tensor.stream_reals([&](std::span<const double> values, int64_t /*first*/) {
    finite = finite && std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
  });
  return finite;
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

/// Null if the weights would overflow.
Value* scaled_weights(Rewriter& r, const Value& weights, const Layer& layer, const Reals& scale) {
  const DType exact = weights.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const Tensor factors = Tensor::of_reals(exact, layer.scale_view, scale);
  const Value* product =
      r.cast(r.mul(r.cast(r.constant(weights.constant->reshaped(layer.weight_view)), exact), r.constant(factors)),
             weights.dtype());
  if (!product->constant || !all_finite(factors)) return nullptr;
  if (weights.dtype() == DType::Float16 && !all_finite(*product->constant)) return nullptr;
  return r.graph().add_constant(product->constant->reshaped(weights.constant->shape()), weights.name);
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

  const double beta = host.attributes.real("beta", 1);
  for (int64_t c = 0; c < channels; ++c) (*bias)[c] = ((*bias)[c] * beta * map->scale[c]) + map->shift[c];
  const Tensor new_bias = Tensor::of_reals(weights.dtype(), {channels}, *bias);
  if (!all_finite(new_bias)) return false;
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
    r.origin = matmul->origin;
    return r.replace(node, r.op("Gemm", {matmul->input(0), matmul->input(1), addend}));
  }
  return false;
}

constexpr auto kRewrites = std::to_array<Rewrite>({
    {"fuse-batch-norm", "BatchNormalization", fuse_channel_map},
    {"fuse-bias", "Add Sub", fuse_channel_map},
    {"fuse-scale", "Div Mul", fuse_channel_map},
    {"fuse-bias", "Add", fuse_matmul_add},
});

}  // namespace

Rewrites linear_rewrites() { return kRewrites; }

}  // namespace netgraft
