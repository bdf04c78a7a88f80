#include "check/int8_cost.hpp"

#include <cmath>
#include <numeric>
#include <unordered_set>

#include "analysis/traits.hpp"
#include "check/activations.hpp"
#include "check/error_meter.hpp"
#include "inspect/statistics.hpp"
#include "ir/copy_model.hpp"
#include "passes/quantize/matrices.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "support/progress.hpp"
#include "workers/runner.hpp"

namespace netgraft {
namespace {

/// The outputs. Where a choice such as ArgMax or NonMaxSuppression comes first, the least error can change them
/// altogether, so the results of the last layers stand in.
Values judged_tensors(const Graph& graph) {
  std::unordered_set<const Value*> computed;
  std::unordered_set<const Value*> chosen;
  for (const Node* node : graph.nodes()) {
    if (node->is("Shape")) continue;
    const auto reads = [&](const auto& set) {
      return std::ranges::any_of(node->inputs(), [&](const Value* x) { return set.contains(x); });
    };
    if (!has_trait(*node, Trait::Product) && !reads(computed) && node->regions().empty()) continue;
    const bool chooses = reads(chosen) || !node->regions().empty() || has_trait(*node, Trait::Random);
    for (const Value* y : node->outputs()) {
      computed.insert(y);
      if (chooses || (!is_float(y->dtype()) && !node->is("IsNaN"))) chosen.insert(y);
    }
  }
  Values outputs = graph.outputs();
  const auto is_choice = [&](const Value* y) { return chosen.contains(y); };
  if (std::ranges::any_of(outputs, is_choice)) {
    for (const Node* layer : last_layers(graph)) {
      if (&layer->graph() == &graph) outputs.push_back(layer->output());
    }
  }
  std::erase_if(outputs, [&](const Value* y) { return is_choice(y) || !computed.contains(y) || !y->type.is_tensor(); });
  return outputs;
}

class CostMeter {
 public:
  CostMeter(const Model& model, const Int8Layers& layers, const InputOptions& data)
      : model_(model), layers_(layers), judged_(judged_tensors(*model.graph)) {
    if (judged_.empty()) return;
    Model probe = copy_model(model);
    keep_only(*probe.graph, counterparts(judged_, model, probe));
    meter_.emplace(probe, data);
  }

  bool can_measure() const { return meter_.has_value(); }

  double error_with(const Int8Plan& plan, size_t most_sets = SIZE_MAX) const {
    Model probe = copy_model(model_);
    const Values judged = counterparts(judged_, model_, probe);
    smooth(probe, plan.smoothing, layers_.is_chosen);
    quantize(probe, plan.ranges, plan.means, layers_);
    keep_only(*probe.graph, judged);
    return meter_->error_of(probe, most_sets);
  }

 private:
  const Model& model_;
  const Int8Layers& layers_;
  Values judged_;
  std::optional<ErrorMeter> meter_;
};

/// What rounding with one range does to a tensor.
struct Noise {
  void add(std::span<const double> row, const Reals& factors) {
    const double step = range / kInt8Steps;
    double row_errors = 0;
    double row_squares = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      const double x = factors.empty() ? row[i] : row[i] / factors[i];
      if (!std::isfinite(x)) continue;
      const double error = std::abs(x) > range ? std::abs(x) - range : std::min(std::abs(x), step / std::sqrt(12));
      row_errors += error * error;
      row_squares += x * x;
    }
    if (row_squares == 0) return;
    errors += row_errors;
    squares += row_squares;
    shares += row_errors / row_squares;
    ++rows;
  }

  /// A range can ruin the ordinary rows, or clip the few huge ones.
  double harm() const { return rows == 0 ? 0 : std::max(errors / squares, shares / rows); }

  double range;
  double errors = 0;
  double squares = 0;
  double shares = 0;
  double rows = 0;
};

struct Means {
  /// The channels are the second axis.
  void add(const Reals& values, const Ints& shape) {
    if (values.empty() || !std::isfinite(std::reduce(values.begin(), values.end()))) return;
    const int64_t run = element_count(std::span(shape).subspan(2));
    const auto fresh = static_cast<double>(shape[0] * run);
    of_channels.resize(shape[1]);
    for (double& mean : of_channels) mean *= count / (count + fresh);
    count += fresh;
    for (int64_t start = 0; start < std::ssize(values); start += run)
      of_channels[start / run % shape[1]] += std::reduce(values.begin() + start, values.begin() + start + run) / count;
  }

  Reals of_channels;
  double count = 0;
};

bool is_convolved(const Value& x) {
  return std::ranges::any_of(x.uses(), [](const Use& use) { return use.index == 0 && use.user->is("Conv"); });
}

Values tensors_with(const Ranges& ranges, const Graph& graph) {
  Values tensors = graph.inputs();
  for (const Node* node : graph.nodes()) std::ranges::copy(node->outputs(), std::back_inserter(tensors));
  std::erase_if(tensors, [&](const Value* x) { return !ranges.contains(x->name); });
  return tensors;
}

Strings worst_first(std::vector<std::pair<double, std::string>> harms) {
  std::ranges::sort(harms, std::greater());
  return std::ranges::to<Strings>(std::views::values(harms));
}

/// Adds smoothing, means and better ranges to the plan. Returns the tensors' names, those that lose most first.
Strings improve(Int8Plan& plan, const Model& model, const Int8Layers& layers, const InputOptions& data,
                bool may_smooth) {
  const Values tensors = tensors_with(plan.ranges, *model.graph);
  const std::vector<Reals> peaks = channel_peaks(model, tensors, data);
  std::vector<Reals> factors(tensors.size());
  std::vector<std::array<Noise, 2>> noises;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (may_smooth && !dense_readers(*tensors[i], layers.is_chosen).empty())
      factors[i] = smoothing_factors(*tensors[i], peaks[i], layers.is_chosen);
    const double calibrated = plan.ranges.at(tensors[i]->name);
    double peak = peaks[i].empty() ? calibrated : 0;
    for (size_t c = 0; c < peaks[i].size(); ++c)
      peak = std::max(peak, peaks[i][c] / (factors[i].empty() ? 1 : factors[i][c]));
    noises.push_back({Noise{factors[i].empty() ? calibrated : peak}, Noise{as_cached(peak)}});
  }
  std::vector<Means> means(tensors.size());
  watch_tensors(model, tensors, data, [&](size_t i, const Tensor& tensor) {
    const Reals values = tensor.reals();
    if (may_smooth && is_convolved(*tensors[i])) means[i].add(values, tensor.shape());
    const size_t length = tensor.rank() > 0 ? tensor.shape().back() : 1;
    for (size_t row = 0; row < values.size(); row += length) {
      for (Noise& noise : noises[i]) noise.add(std::span(values).subspan(row, length), factors[i]);
    }
  });

  std::vector<std::pair<double, std::string>> harms;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Noise best = std::ranges::min(noises[i], {}, &Noise::harm);
    plan.ranges[tensors[i]->name] = best.range;
    if (!factors[i].empty()) plan.smoothing[tensors[i]->name] = factors[i];
    if (means[i].count > 0) plan.means[tensors[i]->name] = means[i].of_channels;
    harms.emplace_back(best.harm(), tensors[i]->name);
  }
  return worst_first(std::move(harms));
}

/// Quantises the readers of one tensor at a time. That also shows the harm of their weights, and how far later layers
/// magnify it.
Strings ranked_by_trial(const Int8Plan& plan, const Model& model, const CostMeter& meter) {
  const Values tensors = tensors_with(plan.ranges, *model.graph);
  Progress progress("Trying each layer in 8 bits", tensors.size());
  std::vector<std::pair<double, std::string>> harms;
  for (const Value* x : tensors) {
    Int8Plan alone;
    for (const Use& use : x->uses()) {
      if (!has_trait(*use.user, Trait::Product)) continue;
      for (const Value* operand : use.user->inputs()) {
        if (operand == nullptr || !plan.ranges.contains(operand->name)) continue;
        const std::string& name = operand->name;
        alone.ranges[name] = plan.ranges.at(name);
        if (plan.smoothing.contains(name)) alone.smoothing[name] = plan.smoothing.at(name);
        if (plan.means.contains(name)) alone.means[name] = plan.means.at(name);
      }
    }
    harms.emplace_back(alone.ranges.empty() ? 0 : meter.error_with(alone, 1), x->name);
    progress.advance();
  }
  return worst_first(std::move(harms));
}

Int8Plan without(Int8Plan plan, std::span<const std::string> names) {
  for (const std::string& name : names) {
    plan.ranges.erase(name);
    plan.smoothing.erase(name);
  }
  return plan;
}

/// Leaves the first of `names` in floats, as few as the bound allows. Nothing if that takes all layers.
std::optional<Int8Plan> with_fewest_floats(const Int8Plan& plan, const Strings& names, const CostMeter& meter,
                                           double most_error) {
  std::optional<Int8Plan> best;
  for (size_t too_few = 1, enough = names.size(); too_few < enough;) {
    const size_t count = (too_few + enough) / 2;
    Int8Plan trial = without(plan, std::span(names).first(count));
    trial.error = meter.error_with(trial);
    log::verbose("With {} of {} tensors in floats the error is {:.3g}", count, names.size(), *trial.error);
    if (*trial.error <= most_error) {
      enough = count;
      best = std::move(trial);
    } else {
      too_few = count + 1;
    }
  }
  return best && *best->error > 0 ? best : std::nullopt;
}

}  // namespace

Int8Plan plan_within_budget(const Model& model, const Int8Layers& layers, Ranges ranges, const InputOptions& data,
                            const Int8Budget& budget) {
  const Progress progress("Measuring the error of 8 bits");
  Int8Plan plan{.ranges = std::move(ranges)};
  const CostMeter meter(model, layers, data);
  if (!meter.can_measure()) return plan;
  plan.error = meter.error_with(plan);
  if (*plan.error <= budget.most_error) return plan;
  log::info("With all layers in 8 bits the error is {:.3g}, which is above {}", *plan.error, budget.most_error);

  // Each trial loads the whole model.
  constexpr uint64_t kMostBytesOfTrials = uint64_t{16} << 30;
  const Strings by_noise = improve(plan, model, layers, data, budget.may_smooth);
  plan.error = meter.error_with(plan);
  if (*plan.error <= budget.most_error) return plan;
  std::optional<Int8Plan> best;
  if (count_contents(model).weight_bytes * by_noise.size() > kMostBytesOfTrials)
    best = with_fewest_floats(plan, by_noise, meter, budget.most_error);
  if (!best) best = with_fewest_floats(plan, ranked_by_trial(plan, model, meter), meter, budget.most_error);
  require(
      best.has_value(),
      "no layer can compute in 8 bits with an error under {}; raise --int8-max-error, or use --quantize weights-int8",
      budget.most_error);
  return *best;
}

}  // namespace netgraft
