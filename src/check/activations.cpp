#include "check/activations.hpp"

#include <cmath>

#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "support/progress.hpp"
#include "workers/runner.hpp"

namespace netgraft {
namespace {

/// `add` takes the figures of the channels and one row.
std::vector<Reals> over_rows(const Model& model, const Values& tensors, const InputOptions& data,
                             void (*add)(Reals&, std::span<const double>)) {
  std::vector<Reals> figures(tensors.size());
  std::vector<bool> varies(tensors.size());
  watch_tensors(model, tensors, data, [&](size_t i, const Tensor& tensor) {
    const size_t channels = tensor.rank() > 0 ? tensor.shape().back() : 1;
    if (figures[i].empty()) figures[i].resize(channels);
    varies[i] = varies[i] || channels != figures[i].size();
    if (varies[i]) return figures[i].clear();
    const Reals values = tensor.reals();
    for (size_t row = 0; row < values.size(); row += channels)
      add(figures[i], std::span(values).subspan(row, channels));
  });
  return figures;
}

}  // namespace

Values counterparts(const Values& tensors, const Model& model, const Model& copy) {
  ValueMap map;
  const auto pair = [&](const Values& ours, const Values& theirs) {
    for (const auto& [one, other] : std::views::zip(ours, theirs)) map[one] = other;
  };
  pair(model.graph->inputs(), copy.graph->inputs());
  pair(model.graph->constants(), copy.graph->constants());
  for (const auto& [one, other] : std::views::zip(model.graph->nodes(), copy.graph->nodes()))
    pair(one->outputs(), other->outputs());
  Values found;
  for (const Value* tensor : tensors) found.push_back(map.at(tensor));
  return found;
}

void watch_tensors(const Model& model, const Values& tensors, const InputOptions& data,
                   const std::function<void(size_t, const Tensor&)>& watch) {
  Model probe = copy_model(model);
  keep_only(*probe.graph, counterparts(tensors, model, probe));
  LoadedModel loaded(probe);
  std::optional<Progress> progress;
  for_each_input_set(*model.graph, data, [&](const NamedTensors& inputs, size_t total) {
    if (!progress) progress.emplace("Measuring", total);
    const NamedTensors results = loaded.run(inputs);
    for (size_t i = 0; i < results.size(); ++i) watch(i, results[i].second);
    progress->advance();
  });
}

std::vector<Reals> channel_powers(const Model& model, const Values& tensors, const InputOptions& data) {
  // Each row counts alike, or the few huge tokens of a language model would drown the rest.
  return over_rows(model, tensors, data, [](Reals& powers, std::span<const double> row) {
    const double total = std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0);
    if (total == 0 || !std::isfinite(total)) return;
    for (size_t i = 0; i < row.size(); ++i) powers[i] += row[i] * row[i] / total;
  });
}

std::vector<Reals> channel_peaks(const Model& model, const Values& tensors, const InputOptions& data) {
  return over_rows(model, tensors, data, [](Reals& peaks, std::span<const double> row) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (std::isfinite(row[i])) peaks[i] = std::max(peaks[i], std::abs(row[i]));
    }
  });
}

}  // namespace netgraft
