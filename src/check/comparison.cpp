#include "check/comparison.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/copy_model.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

/// How much more rounding may do than the probe did, which leaves the results of layers alone.
constexpr double kMargin = 2;
/// Smaller constants are mostly settings, such as the scales of a Resize.
constexpr int64_t kSmallestWeight = 16;

/// Each element is a `step` larger or smaller.
Tensor disturbed(const Tensor& tensor, double step) {
  if (!is_float(tensor.dtype())) return tensor;
  const auto fill = [step](char* result, auto operands, int64_t first, int64_t count) {
    Reals values(count);
    decode(operands[0].dtype(), operands[0].part(first, count).data(), values);
    for (auto position = static_cast<uint64_t>(first); double& value : values) {
      const bool grows = std::popcount(++position * 0x9e3779b97f4a7c15) % 2 == 0 && std::abs(value) < 6e4;
      value *= grows ? 1 + step : 1 - step;
    }
    encode(values, operands[0].dtype(), result);
  };
  return Tensor::computed_in_parts(tensor.dtype(), tensor.shape(), {&tensor, 1}, fill);
}

/// How far each output moves, as a share of its scale, if the inputs and weights are rounded differently.
Reals sensitivities_of(Runner& runner, NamedTensors inputs, double step) {
  const NamedTensors plain = runner.outputs(inputs);
  Model model = copy_model(*runner.model());
  for (const Graph* graph : model.graph->all_graphs()) {
    for (Value* weight : graph->constants()) {
      if (weight->constant && weight->constant->count() >= kSmallestWeight)
        weight->constant = disturbed(*weight->constant, step);
    }
  }
  for (auto& [name, tensor] : inputs) tensor = disturbed(tensor, step);
  const NamedTensors moved = OnnxRunner(std::move(model), runner.label()).outputs(inputs);
  Reals shares;
  for (size_t i = 0; i < plain.size(); ++i) {
    const double share = difference_of(plain[i].second, moved[i].second).error();
    shares.push_back(std::isfinite(share) ? share : 0);
  }
  return shares;
}

/// For each of `first`, its place in `second`.
std::vector<size_t> pair_up(const NamedTensors& first, const NamedTensors& second, Comparison& comparison) {
  std::vector<size_t> places;
  Strings lacking;
  for (const auto& [name, tensor] : first) {
    places.push_back(
        std::ranges::find(second, without_port(name), [](const auto& y) { return without_port(y.first); }) -
        second.begin());
    if (places.back() == second.size()) lacking.push_back(name);
  }
  if (lacking.empty()) return places;
  require(first.size() == second.size() && lacking.size() == first.size(), "{} has no output {}, only {}",
          comparison.second, quoted_list(lacking), quoted_list(names_in(second)));
  if (comparison.input_sets.empty()) log::warning("The outputs have different names, so they are paired by position");
  std::ranges::iota(places, 0);
  return places;
}

void note_once(Comparison& comparison, std::string note) {
  if (!std::ranges::contains(comparison.notes, note)) comparison.notes.push_back(std::move(note));
}

}  // namespace

bool Comparison::matches() const {
  return std::ranges::all_of(outputs, [](const ComparedOutput& y) { return y.objection.empty(); });
}

const ComparedOutput& Comparison::worst() const {
  const auto wrong = std::ranges::find_if(outputs, [](const ComparedOutput& y) { return !y.objection.empty(); });
  return wrong != outputs.end()
             ? *wrong
             : *std::ranges::max_element(outputs, {}, [](const auto& y) { return y.difference.error(); });
}

void compare_outputs(Comparison& comparison, const NamedTensors& inputs, const NamedTensors& first,
                     const NamedTensors& second, const Tolerances& tolerances, Runner& model) {
  require(!first.empty(), "{} has no outputs", comparison.first);
  const std::vector<size_t> places = pair_up(first, second, comparison);
  if (second.size() > first.size())
    note_once(comparison, fmt::format("{} has outputs that {} lacks.", comparison.second, comparison.first));
  const Rounding& rounding = comparison.rounding;
  Reals sensitivities;
  const auto sensitivity_of = [&](size_t output) {
    if (sensitivities.empty()) sensitivities = sensitivities_of(model, inputs, rounding.step);
    return sensitivities.at(output);
  };
  for (size_t i = 0; i < first.size(); ++i) {
    const auto& [name, a] = first[i];
    const Tensor& b = second[places[i]].second;
    ComparedOutput output{
        name, comparison.input_sets.size(), Type::of(a), statistics_of(a), statistics_of(b), difference_of(a, b)};
    const double error = output.difference.error();
    if (!tolerances.are_given_for(name) && is_float(a.dtype())) output.limit = rounding.usual;
    if (output.limit > 0 && error > output.limit && std::isfinite(error)) {
      const double explained = kMargin * sensitivity_of(i);
      output.limit = std::clamp(explained, rounding.usual, rounding.highest);
      if (error > output.limit && error < explained) {
        comparison.is_inconclusive = true;
        note_once(comparison, fmt::format("Rounding alone moves '{}' by {:.0e} of its scale, so these "
                                          "inputs can't show whether it is right.",
                                          name, sensitivity_of(i)));
      }
    }
    output.objection = objection_to(name, a, b, output.difference, tolerances, output.limit);
    if (output.objection.empty() && a.count() > 0 && output.first.non_finite == a.count())
      note_once(comparison, fmt::format("'{}' is all NaN or infinite on both sides, which shows little.", name));
    comparison.outputs.push_back(std::move(output));
  }
  Strings shapes;
  for (const auto& [name, tensor] : inputs) shapes.push_back(fmt::format("{}: {}", name, Type::of(tensor).to_string()));
  comparison.input_sets.push_back(fmt::to_string(fmt::join(shapes, ", ")));
}

Comparison in_a_telling_range(const InputOptions& data, const std::function<Comparison(const InputOptions&)>& attempt) {
  Comparison comparison = attempt(data);
  if (!data.files.empty() || !data.script.empty() || !data.ranges.empty() || data.float_range) return comparison;
  // Networks are trained on pixels, or on values that are centred.
  for (const ValueRange range : {ValueRange{0, 255}, ValueRange{-2, 2}}) {
    if (!comparison.is_inconclusive) break;
    InputOptions other = data;
    other.float_range = range;
    comparison = attempt(other);
    comparison.notes.push_back(fmt::format(
        "The inputs are in [{},{}], as the model amplifies rounding too much in [0,1].", range.low, range.high));
  }
  return comparison;
}

std::string describe(const Comparison& comparison) {
  constexpr size_t kMostLines = 20;
  std::string text =
      fmt::format("{}: {} against {}, on {} set{} of inputs, in {}\n", comparison.matches() ? "MATCH" : "MISMATCH",
                  comparison.first, comparison.second, comparison.input_sets.size(),
                  comparison.input_sets.size() == 1 ? "" : "s", comparison.rounding.precision);
  // A long run shows only each output's worst.
  std::vector<ComparedOutput> shown;
  for (const ComparedOutput& y : comparison.outputs) {
    const auto earlier = std::ranges::find(shown, y.name, &ComparedOutput::name);
    const auto badness = [](const ComparedOutput& z) { return std::pair(!z.objection.empty(), z.difference.error()); };
    if (earlier == shown.end() || comparison.outputs.size() <= kMostLines) {
      shown.push_back(y);
    } else if (badness(y) > badness(*earlier)) {
      *earlier = y;
    }
  }
  for (const ComparedOutput& y : shown) {
    const std::string agreement =
        fmt::format("largest error {:.1e}, which is {:.1e} of the scale", y.difference.largest, y.difference.error());
    text += fmt::format("  {}  {}: {}, {}\n", y.objection.empty() ? "ok   " : "WRONG", y.name, y.type.to_string(),
                        y.objection.empty() ? agreement : y.objection);
  }
  if (comparison.first_difference) {
    const auto& [tensor, node, difference] = comparison.trace[*comparison.first_difference];
    text += fmt::format(
        "  The first node that differs is '{}' ({}). In its result '{}', {}.\n", node.name, node.op, tensor,
        difference.obstacle.empty()
            ? fmt::format("the largest error is {:.1e}, or {:.1e} of the scale", difference.largest, difference.error())
            : difference.obstacle);
  }
  for (const std::string& note : comparison.notes) text += fmt::format("  {}\n", note);
  return printable(text);
}

}  // namespace netgraft
