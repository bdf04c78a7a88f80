#include "check/error_meter.hpp"

#include <cmath>
#include <ranges>

#include "workers/runner.hpp"

namespace netgraft {
namespace {

struct ErrorSums {
  void add(const Tensor& expected, const Tensor& actual) {
    const Reals found = actual.reals();
    expected.stream_reals([&](std::span<const double> values, int64_t index) {
      for (const double x : values) {
        const double error = index < std::ssize(found) ? found[index] - x : HUGE_VAL;
        ++index;
        if (!std::isfinite(x)) continue;
        ++count;
        sum += x;
        squares += x * x;
        errors += std::isnan(error) ? HUGE_VAL : error * error;
      }
    });
  }

  /// A result that varies by no more than float32's roundings, as a single number does, is judged by a tenth of its
  /// size.
  double relative_error() const {
    const double spread = squares - (sum * sum / count);
    return errors == 0 ? 0 : std::sqrt(errors / (spread > 1e-12 * squares ? spread : 0.01 * squares));
  }

  double count = 0;
  double sum = 0;
  double squares = 0;
  double errors = 0;
};

}  // namespace

ErrorMeter::ErrorMeter(const Model& reference, const InputOptions& data) {
  constexpr size_t kMostSets = 32;
  constexpr uint64_t kMostBytes = 128 << 20;
  LoadedModel loaded(reference);
  const InputSets sets(*reference.graph, data, kMostSets);
  uint64_t bytes = 0;
  for (size_t i = 0; i < std::min(sets.size(), kMostSets) && bytes < kMostBytes; ++i) {
    inputs_.push_back(sets[i]);
    expected_.push_back(loaded.run(inputs_.back()));
    for (const NamedTensors* list : {&inputs_.back(), &expected_.back()}) {
      for (const auto& [name, tensor] : *list) bytes += tensor.byte_size();
    }
  }
}

double ErrorMeter::error_of(const Model& trial, size_t most_sets) const {
  // Its fusions round in other places than the nodes as they stand.
  LoadedModel loaded(trial, RuntimeOptimizer::KeepsRoundings);
  std::vector<ErrorSums> moments(trial.graph->outputs().size());
  for (const auto& [inputs, expected] :
       std::views::zip(inputs_, expected_) | std::views::take(std::min(most_sets, inputs_.size()))) {
    const NamedTensors results = loaded.run(inputs);
    for (size_t i = 0; i < results.size(); ++i) moments[i].add(expected[i].second, results[i].second);
  }
  return std::ranges::max(moments | std::views::transform(&ErrorSums::relative_error));
}

}  // namespace netgraft
