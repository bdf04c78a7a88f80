#include "passes/quantize/biases.hpp"

#include <cmath>

#include "builder/tensors.hpp"
#include "support/indexed.hpp"

namespace netgraft {
namespace {

/// The runtime takes in a sum that follows a MatMul. It may be null.
const Value* bias_of(const Node& layer) {
  if (!layer.is("MatMul")) return layer.input(2);
  if (!layer.output()->has_one_use()) return nullptr;
  const auto [user, index] = layer.output()->uses()[0];
  return user->is("Add") ? user->input(1 - index) : nullptr;
}

}  // namespace

void make_room_for_bias(const Node& layer, double input_scale, Reals& least_scales) {
  // The other half of int32 is for the sum of the products.
  constexpr double kMostSteps = 0x1p30;
  const Value* bias = bias_of(layer);
  if (bias == nullptr || !bias->constant || bias->dtype() != DType::Float32 || least_scales.empty()) return;
  for (const auto [index, term] : indexed(bias->constant->reals())) {
    if (!std::isfinite(term)) continue;
    const bool is_shared = bias->constant->count() < std::ssize(least_scales);
    for (double& least : is_shared ? std::span(least_scales) : std::span(&least_scales[index % least_scales.size()], 1))
      least = std::max(least, std::abs(term) / input_scale / kMostSteps);
  }
}

void detach_bias(Node& layer, int opset) {
  Value* bias = layer.input(2);
  if (bias == nullptr || bias->dtype() == DType::Float32) return;
  Builder b(layer.graph(), opset, layer.next());
  b.origin = layer.origin;
  if (!layer.is("Gemm")) bias = b.unsqueeze(bias, axis_range(1, layer.input(1)->rank() - 1));
  Value* product = layer.output();
  const std::vector<Use> readers(product->uses().begin(), product->uses().end());
  Value* sum = b.add(product, times(b, bias, layer.attributes.real("beta", 1)));
  sum->name = std::exchange(product->name, "");
  for (const auto [user, index] : readers) user->set_input(index, sum);
  layer.set_input(2, nullptr);
}

void correct_bias(Builder& b, Node& conv, const Node& rounded, const Reals& means) {
  const Tensor& exact = *conv.input(1)->constant;
  const int64_t filters = exact.shape()[0];
  const int64_t depth = exact.shape()[1];
  const int64_t groups = conv.attributes.integer("group", 1);
  if (exact.count() == 0 || std::ssize(means) != depth * groups || filters % groups != 0) return;
  const int64_t window = exact.count() / filters / depth;
  const Reals codes = rounded.input(0)->constant->reals();
  const Reals scales = rounded.input(1)->constant->reals();
  Reals shifts(filters);
  exact.stream_reals([&](std::span<const double> weights, int64_t index) {
    for (const double weight : weights) {
      const int64_t filter = index / window / depth;
      const int64_t channel = (filter / (filters / groups) * depth) + (index / window % depth);
      shifts[filter] += (weight - (codes[index++] * scales[filter])) * means[channel];
    }
  });
  Value* shift = b.constant(Tensor::of_reals(exact.dtype(), {filters}, shifts));
  conv.set_input(2, conv.input(2) != nullptr ? b.add(conv.input(2), shift) : shift);
}

}  // namespace netgraft
