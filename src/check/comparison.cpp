#include "check/comparison.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/kernels/kernels.hpp"
#include "analysis/traits.hpp"
#include "check/sensitivity.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "workers/output_parts.hpp"

namespace netgraft {
namespace {

/// How much more rounding may do than the probe did, which leaves the results of layers alone.
constexpr double kMargin = 2;

/// ONNX Runtime's Sigmoid is right to a rounding of 1, however small its result.
constexpr double kLeastSigmoidScale = 4e-3;

bool is_sigmoid_output(const Model* model, const std::string& name) {
  if (model == nullptr) return false;
  const Graph& graph = *model->graph;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (without_port(graph.output_info(i).name) != without_port(name)) continue;
    const Node* node = graph.outputs()[i]->producer();
    while (node != nullptr && (is_reshaping(*node) || node->is("Transpose") || node->is("Cast")))
      node = node->input(0)->producer();
    return node != nullptr && node->is("Sigmoid");
  }
  return false;
}

void note_once(Comparison& comparison, std::string note) {
  if (!std::ranges::contains(comparison.notes, note)) comparison.notes.push_back(std::move(note));
}

}  // namespace

std::vector<const Tensor*> pair_up(const NamedTensors& first, const NamedTensors& second,
                                   const Comparison& comparison) {
  std::unordered_map<std::string_view, const Tensor*> by_name;
  for (const auto& [name, tensor] : second) by_name.emplace(without_port(name), &tensor);
  std::vector<const Tensor*> partners;
  Strings lacking;
  for (const auto& [name, tensor] : first) {
    const auto found = by_name.find(without_port(name));
    partners.push_back(found != by_name.end() ? found->second : nullptr);
    if (found != by_name.end()) continue;
    const std::string output = output_holding(name, comparison.roundings).value_or(name);
    if (output == name || !by_name.contains(output + ".length")) lacking.push_back(name);
  }
  if (lacking.empty()) return partners;
  require(first.size() == second.size() && lacking.size() == first.size(), "{} has no output {}, only {}",
          comparison.second, quoted_list(lacking), quoted_list(names_in(second)));
  if (comparison.input_sets.empty()) log::warning("The outputs have different names, so they are paired by position");
  for (size_t i = 0; i < second.size(); ++i) partners[i] = &second[i].second;
  return partners;
}

std::string shapes_in(const NamedTensors& inputs) {
  Strings shapes;
  for (const auto& [name, tensor] : inputs) shapes.push_back(fmt::format("{}: {}", name, Type::of(tensor).to_string()));
  return fmt::to_string(fmt::join(shapes, ", "));
}

void Comparison::set_roundings(const Model& model, const Model* other) {
  roundings = roundings_between(model, other);
  require(!roundings.empty(), "{} has no outputs", first);
  const auto coarseness = [](const auto& entry) { return std::pair(entry.second.usual, entry.second.step); };
  rounding = std::ranges::max_element(roundings, {}, coarseness)->second;
}

void Comparison::allow_for(const Rounding& other) {
  for (Rounding& own : roundings | std::views::values) own = own.usual < other.usual ? other : own;
  if (rounding.usual < other.usual) rounding = other;
}

Rounding Comparison::rounding_for(const std::string& output) const {
  const auto holder = output_holding(output, roundings);
  return holder ? roundings.at(*holder) : rounding;
}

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
  const std::vector<const Tensor*> partners = pair_up(first, second, comparison);
  if (second.size() > first.size())
    note_once(comparison, fmt::format("{} has outputs that {} lacks.", comparison.second, comparison.first));
  // By the step, of which there is one for each precision.
  std::map<double, Movements> movements;
  for (size_t i = 0; i < first.size(); ++i) {
    if (partners[i] == nullptr) continue;
    const std::string& name = first[i].first;
    const Rounding rounding = comparison.rounding_for(name);
    const bool has_codes = rounding.holds_codes && first[i].second.dtype() == partners[i]->dtype();
    const Tensor a = has_codes ? converted(first[i].second, DType::Float32) : first[i].second;
    const Tensor b = has_codes ? converted(*partners[i], DType::Float32) : *partners[i];
    ComparedOutput output{name,
                          comparison.input_sets.size(),
                          Type::of(first[i].second),
                          statistics_of(a),
                          statistics_of(b),
                          difference_of(a, b)};
    if (has_codes) output.difference.scale = std::ldexp(1, bit_width(partners[i]->dtype()));
    if (output.difference.scale < kLeastSigmoidScale && is_sigmoid_output(model.model(), name)) {
      output.difference.scale = kLeastSigmoidScale;
      note_once(comparison, fmt::format("'{}' is a Sigmoid near 0 on these inputs, which shows little.", name));
    }
    const double error = output.difference.error();
    if (!tolerances.are_given_for(name) && is_float(a.dtype())) output.limit = rounding.usual;
    const auto movement = [&] {
      if (!movements.contains(rounding.step))
        movements[rounding.step] = movements_under_rounding(model, inputs, rounding.step);
      return movements[rounding.step][name];
    };
    const bool may_be_ties = !is_float(a.dtype()) && rounding.is_lowered && !tolerances.are_given_for(name);
    if (may_be_ties && error > 0 && std::isfinite(error) && movement() > 0) {
      output.limit = rounding.highest / 2;
      note_once(
          comparison,
          fmt::format("Rounding alone changes '{}' where two values are nearly equal, so {:.0f}% of it may differ.",
                      name, 100 * output.limit));
    } else if (output.limit > 0 && error > output.limit && std::isfinite(error)) {
      const double moved = movement();
      const double sensitivity = std::isfinite(moved) ? moved / output.difference.scale : 0;
      const double explained = kMargin * sensitivity;
      output.limit = std::clamp(explained, rounding.usual, rounding.highest);
      if (error > output.limit && error < explained) {
        comparison.is_inconclusive = true;
        note_once(comparison, fmt::format("Rounding alone moves '{}' by {:.0e} of its scale, so these "
                                          "inputs can't show whether it is right.",
                                          name, sensitivity));
      }
    }
    output.objection = objection_to(name, a, b, output.difference, tolerances, output.limit);
    if (output.objection.empty() && a.count() > 0 && output.first.non_finite == a.count())
      note_once(comparison, fmt::format("'{}' is all NaN or infinite on both sides, which shows little.", name));
    comparison.outputs.push_back(std::move(output));
  }
  comparison.input_sets.push_back(shapes_in(inputs));
}

Comparison in_a_telling_range(const InputOptions& data, const std::function<Comparison(const InputOptions&)>& attempt) {
  Comparison comparison = attempt(data);
  if (!data.is_generated() || !data.ranges.empty() || data.float_range) return comparison;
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
