#include "passes/quantize/smoothing.hpp"

#include <cmath>

#include "analysis/traits.hpp"
#include "builder/builder.hpp"
#include "ir/edit.hpp"

namespace netgraft {

std::vector<Node*> dense_readers(const Value& x, const NodeChoice& is_chosen) {
  std::vector<Node*> readers;
  if (x.producer() == nullptr || x.dtype() != DType::Float32) return readers;
  for (const auto [user, index] : x.uses()) {
    if (!has_trait(*user, Trait::Product) || !is_chosen(*user)) continue;
    const bool is_dense = (user->is("MatMul") || user->is("Gemm")) && !user->attributes.flag("transA");
    if (!is_dense || index != 0 || !user->input(1)->constant || user->input(1)->rank() != 2) return {};
    if (!user->input(1)->has_one_use() || &user->graph() != &x.graph()) return {};
    readers.push_back(user);
  }
  return readers;
}

Reals smoothing_factors(const Value& x, const Reals& peaks, const NodeChoice& is_chosen) {
  constexpr double kLeastOutlier = 3;
  Reals sorted = peaks;
  std::ranges::sort(sorted);
  const double typical = sorted.empty() ? 0 : sorted[sorted.size() / 2];
  if (typical == 0 || sorted.back() < kLeastOutlier * typical) return {};

  const auto channels = std::ssize(peaks);
  Reals weight_peaks(channels);
  for (const Node* reader : dense_readers(x, is_chosen)) {
    const Tensor& weights = *reader->input(1)->constant;
    const int64_t run = reader->attributes.flag("transB") ? 1 : weights.shape()[1];
    weights.stream_reals([&](std::span<const double> values, int64_t index) {
      for (const double w : values) {
        double& peak = weight_peaks[index++ / run % channels];
        peak = std::max(peak, std::abs(w));
      }
    });
  }
  // Both sides then have the same peak in each channel. A quiet channel is not magnified, as other data may wake it.
  const double least_weight = std::ranges::max(weight_peaks) / 64;
  if (!(least_weight > 0) || !std::isfinite(least_weight)) return {};
  Reals factors(channels);
  for (int64_t i = 0; i < channels; ++i)
    factors[i] = std::sqrt(std::max(peaks[i], typical) / std::max(weight_peaks[i], least_weight));
  return factors;
}

void smooth(Model& model, const Smoothing& smoothing, const NodeChoice& is_chosen) {
  if (smoothing.empty()) return;
  for (const Node* node : model.graph->nodes()) {
    for (Value* x : node->outputs()) {
      const auto found = smoothing.find(x->name);
      if (found == smoothing.end()) continue;
      const std::vector<Node*> readers = dense_readers(*x, is_chosen);
      const auto channels = std::ssize(found->second);
      const Tensor factors = Tensor::of_reals(DType::Float32, {channels}, found->second);
      Builder b(*model.graph, model.opset(), node->next());
      b.origin = node->origin;
      Value* divided = b.div(x, b.constant(factors));
      divided->name = std::exchange(x->name, x->name + "/unsmoothed");
      for (Node* reader : readers) {
        const Ints shape = reader->attributes.flag("transB") ? Ints{channels} : Ints{channels, 1};
        Value* weights = b.mul(b.constant(*reader->input(1)->constant), b.constant(factors.reshaped(shape)));
        weights->name = reader->input(1)->name;
        reader->set_input(0, divided);
        reader->set_input(1, weights);
      }
    }
  }
  erase_dead_code(*model.graph);
}

}  // namespace netgraft
