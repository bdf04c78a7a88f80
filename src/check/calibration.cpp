#include "check/calibration.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/copy_model.hpp"
#include "passes/quantize/calibration_cache.hpp"
#include "platform/error.hpp"
#include "platform/input_files.hpp"
#include "platform/output_file.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "workers/runner.hpp"

namespace netgraft {
namespace {

constexpr size_t kBins = 4096;
constexpr size_t kLevels = 128;

/// Of the magnitudes that aren't 0, which any range keeps exactly. Its bins double in width as larger values come.
class Histogram {
 public:
  void add(const Tensor& tensor) {
    const Reals values = tensor.reals();
    for (const double x : values) {
      if (std::isfinite(x)) largest_ = std::max(largest_, std::abs(x));
    }
    if (width_ == 0) width_ = largest_ / kBins;
    for (; largest_ > width_ * kBins; width_ *= 2) {
      for (size_t i = 0; i < kBins; ++i) counts_[i] = i < kBins / 2 ? counts_[2 * i] + counts_[(2 * i) + 1] : 0;
    }
    for (const double x : values) {
      if (x != 0 && std::isfinite(x)) ++counts_[std::min(static_cast<size_t>(std::abs(x) / width_), kBins - 1)];
    }
  }

  double range(const CalibrationOptions& options) const {
    if (options.method == "minmax" || largest_ == 0) return largest_;
    const size_t bins = options.method == "percentile" ? bins_holding(options.quantile) : bins_losing_least();
    return std::min(static_cast<double>(bins) * width_, largest_);
  }

 private:
  size_t bins_holding(double share) const {
    const double wanted = share * std::reduce(counts_.begin(), counts_.end());
    size_t bins = 0;
    for (double held = 0; bins < kBins && (bins == 0 || held < wanted);) held += counts_[bins++];
    return bins;
  }

  /// Kullback and Leibler's divergence of the quantised distribution from the clipped one.
  double divergence(size_t bins) const {
    const double kept = std::reduce(counts_.begin(), counts_.begin() + static_cast<ptrdiff_t>(bins));
    const double total = std::reduce(counts_.begin() + static_cast<ptrdiff_t>(bins), counts_.end(), kept);
    double sum = 0;
    for (size_t level = 0; level < kLevels; ++level) {
      const auto members =
          std::span(counts_).subspan(level * bins / kLevels, ((level + 1) * bins / kLevels) - (level * bins / kLevels));
      const auto filled = static_cast<double>(members.size() - std::ranges::count(members, 0.0));
      const double share = std::max(std::reduce(members.begin(), members.end()) / std::max(filled, 1.0), 1e-3) / kept;
      for (const double& count : members) {
        const double actual = (count + (&count == &counts_[bins - 1] ? total - kept : 0)) / total;
        if (actual > 0) sum += actual * std::log(actual / share);
      }
    }
    return sum;
  }

  /// Values that come in a few spikes, as pixels do, would otherwise be cut at the first.
  size_t bins_losing_least() const {
    constexpr double kLeastKept = 0.999;
    size_t best = bins_holding(1);
    double least = best >= kLevels ? divergence(best) : 0;
    for (size_t bins = std::max(bins_holding(kLeastKept), kLevels), last = best; bins < last; bins += 8) {
      if (const double loss = divergence(bins); loss < least) std::tie(best, least) = std::pair(bins, loss);
    }
    return best;
  }

  double largest_ = 0;
  double width_ = 0;
  Reals counts_ = Reals(kBins);
};

Ranges measure(const Model& model, const Strings& tensors, const InputOptions& data,
               const CalibrationOptions& options) {
  Model probe = copy_model(model);
  Graph& graph = *probe.graph;
  std::map<std::string, Value*> by_name;
  for (const Node* node : graph.nodes()) {
    for (Value* y : node->outputs()) by_name[y->name] = y;
  }
  for (Value* input : graph.inputs()) by_name[input->name] = input;
  Values wanted;
  for (const std::string& name : tensors) wanted.push_back(by_name.at(name));
  keep_only(graph, wanted);
  LoadedModel loaded(probe);

  std::vector<Histogram> histograms(tensors.size());
  std::optional<Progress> progress;
  size_t count = 0;
  for_each_input_set(*model.graph, data, [&](const NamedTensors& inputs, size_t total) {
    if (!progress) progress.emplace("Calibrating", total);
    for (const auto& [name, tensor] : inputs) {
      const bool has_nan =
          is_float(tensor.dtype()) && std::ranges::any_of(tensor.reals(), [](double x) { return std::isnan(x); });
      require(!has_nan, "set {} of the data has NaN in '{}', so it can't be calibrated on", count + 1, name);
    }
    const NamedTensors results = loaded.run(inputs);
    for (size_t i = 0; i < results.size(); ++i) histograms[i].add(results[i].second);
    progress->advance();
    ++count;
  });
  log::info("Calibrated {} tensors on {} sets of inputs, by {}", tensors.size(), count, options.method);
  Ranges ranges;
  for (size_t i = 0; i < tensors.size(); ++i) ranges[tensors[i]] = as_cached(histograms[i].range(options));
  return ranges;
}

Ranges ranges_in(const Path& cache) {
  return in_context([&] { return cache.string(); },
                    [&] { return parse_calibration_cache(FileRange::open(cache).read().view); });
}

/// So that the command which wrote a cache can be run again, on any machine.
Ranges cached_if_alike(const Ranges& measured, const Path& cache) {
  constexpr double kLargestChange = 0.02;
  Ranges cached = ranges_in(cache);
  for (const auto& [name, range] : measured) {
    const auto found = cached.find(name);
    require(
        name.contains('\n') || (found != cached.end() && std::abs(found->second - range) <= kLargestChange * range),
        "the calibration cache {} was not made from this data: the data gives '{}' a range of {:.4g}, and the cache "
        "{}. Choose with --calibrate-from data, which replaces the cache, or --calibrate-from cache",
        cache.string(), name, range, found != cached.end() ? fmt::format("{:.4g}", found->second) : "none");
  }
  return cached;
}

}  // namespace

Ranges calibrate(const Model& model, const Strings& tensors, const InputOptions& data,
                 const CalibrationOptions& options, const RangeEditor& edit) {
  using enum CalibrationOptions::Source;
  if (tensors.empty()) return {};
  if (options.source == Random) {
    log::warning("Calibrating on random data, so the result is good for timing only");
    InputOptions generated = data;
    generated.files.clear();
    generated.script.clear();
    generated.images = {};
    return measure(model, tensors, generated, options);
  }
  const bool has_data = !data.is_generated();
  const bool has_cache = is_regular_file(options.cache) && file_size(options.cache) > 0;
  require(has_cache || options.source != Cache, "--calibrate-from cache needs a --calibration-cache that has content");
  // Another kind of file was named by mistake, and must not be replaced.
  if (has_cache && options.source == Data) {
    const Peeking peeking;
    require(is_calibration_cache(FileRange::open(options.cache).read().view),
            "{} is not a calibration cache, so it is not replaced; choose another path", options.cache.string());
  }
  const auto measured = [&] {
    Ranges ranges = measure(model, tensors, data, options);
    if (has_data) edit(ranges);
    return ranges;
  };
  if (has_cache && options.source == Given && has_data) return cached_if_alike(measured(), options.cache);
  if (has_cache && options.source != Data) {
    log::info("The ranges come from {}", options.cache.string());
    if (has_data && options.source == FirstFound)
      log::warning("The input data is ignored, as {} has content; delete it to calibrate anew", options.cache.string());
    return ranges_in(options.cache);
  }
  require(
      has_data || options.source == FirstFound,
      "computing in 8 bits needs real inputs to calibrate on: give them with --load-inputs or --data-loader-script, "
      "or give a --calibration-cache that has content. For timing alone, use --calibrate-from random");
  if (!has_data) {
    log::warning(
        "Calibrating on random data, so the result{} will be inaccurate; give real inputs with --load-inputs or "
        "--data-loader-script",
        options.cache.empty() ? "" : " and the cache");
  }
  Ranges ranges = measured();
  if (!options.cache.empty()) write_file(options.cache, calibration_cache_text(ranges, options.method == "entropy"));
  return ranges;
}

}  // namespace netgraft
