#include "check/wide_range.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "check/sensitivity.hpp"
#include "ir/sources.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "workers/inputs/table_indices.hpp"

namespace netgraft {
namespace {

constexpr auto kRanges = std::to_array<ValueRange>({{-100, 100}, {-8, 8}, {0, 100}});
/// A missing clip or a wrong slope is far above this many times the usual tolerance, and far above this many times
/// what the probe does.
constexpr double kWideMargin = 10;

/// Whether float inputs decide how long a loop runs or how large a tensor gets, which wide ones could make endless.
bool lets_values_decide_the_work(const Graph& graph) {
  std::unordered_set<const Value*> from_floats;
  const auto is_from_floats = [&](const Value* x) {
    return x != nullptr && ((x->is_input() && is_float(x->dtype())) || from_floats.contains(x));
  };
  const auto is_condition = [&](const Value* x) { return x->dtype() == DType::Bool && is_from_floats(x); };
  for (const Node* node : graph.all_nodes()) {
    if (node->is("Shape") || node->is("Size")) continue;
    if (node->is("Loop") && std::ranges::any_of(node->region("body").outputs(), is_condition)) return true;
    const bool scales = node->is("Resize") || node->is("Upsample") || node->is("Tile") || node->is("Expand");
    if (scales && std::any_of(node->inputs().begin() + 1, node->inputs().end(), is_from_floats)) return true;
    if (std::ranges::none_of(operands_of(*node), is_from_floats)) continue;
    for (const Value* y : node->outputs()) from_floats.insert(y);
  }
  return false;
}

/// Integers that are only made floats, as audio samples are, and so are no sizes or indices. Masks are int64.
bool is_signal(const Value& input) {
  const auto makes_floats = [](const Use& use) {
    return use.user->is("Cast") && is_float(use.user->output()->dtype());
  };
  return (input.dtype() == DType::Int16 || input.dtype() == DType::Int32) &&
         std::ranges::all_of(input.uses(), makes_floats);
}

/// Empty if no input is left to widen.
std::optional<InputOptions> widened(InputOptions data, const Graph& graph, ValueRange range) {
  bool is_wider = false;
  for (const Value* input : required_inputs(graph)) {
    if (data.has_range_for(*input)) continue;
    if (rows_indexed_by(*input)) {
      is_wider = is_wider || !data.spans_tables;
      continue;
    }
    if (input->dtype() == DType::UInt8) {
      data.ranges[input->name] = {0, 255};
    } else if (is_float(input->dtype()) || input->dtype() == DType::Int8 || is_signal(*input)) {
      data.ranges[input->name] = range;
    } else if (input->dtype() == DType::Bool && input->has_rank() && product(input->shape()) == 1) {
      // The usual seed makes a single flag true.
      data.ranges[input->name] = {0, 0};
    } else {
      continue;
    }
    is_wider = true;
  }
  data.spans_tables = true;
  return is_wider ? std::optional(data) : std::nullopt;
}

/// The operands for which runtimes agree on a node's result. Empty if they do for all.
std::optional<ValueRange> domain_of(const Node& node) {
  constexpr long double kAny = std::numeric_limits<double>::infinity();
  if (node.is("Log") || node.is("Sqrt")) return ValueRange{0, kAny};
  if (node.is("Acos") || node.is("Asin") || node.is("Atanh")) return ValueRange{-1, 1};
  if (node.is("Acosh")) return ValueRange{1, kAny};
  if (node.is("Pow")) {
    const std::optional<Tensor>& exponent = node.required_input(1)->constant;
    const auto is_whole = [](double x) { return x == std::floor(x); };
    if (!exponent || !std::ranges::all_of(exponent->reals(), is_whole)) return ValueRange{0, kAny};
  }
  if (node.is("Cast") && is_float(node.input(0)->dtype()) && is_integer(node.output()->dtype())) {
    const DType dtype = node.output()->dtype();
    const long double limit = std::ldexp(1.0L, is_unsigned(dtype) ? bit_width(dtype) : bit_width(dtype) - 1);
    return ValueRange{is_unsigned(dtype) ? 0 : -limit, limit};
  }
  return std::nullopt;
}

/// Whether a node gets operands that it is not defined for. What follows may hide that, as Relu does with NaN in some
/// runtimes.
bool leaves_a_domain(Runner& model, NamedTensors tensors) {
  std::unordered_multimap<std::string, ValueRange> domains;
  Strings names;
  for (const Node* node : model.model()->graph->nodes()) {
    const auto domain = domain_of(*node);
    if (!domain) continue;
    if (!domains.contains(node->input(0)->name)) names.push_back(node->input(0)->name);
    domains.emplace(node->input(0)->name, *domain);
  }
  if (names.empty()) return false;
  std::ranges::move(model.inner(tensors, names), std::back_inserter(tensors));
  for (const auto& [name, tensor] : tensors) {
    const Statistics numbers = statistics_of(tensor);
    for (auto [entry, end] = domains.equal_range(name); entry != end; ++entry) {
      if (numbers.lowest < entry->second.low || numbers.highest > entry->second.high) return true;
    }
  }
  return false;
}

}  // namespace

WideRange::WideRange(const Comparison& ordinary, const Tolerances& tolerances, Runner& model)
    : ordinary_(ordinary), tolerances_(tolerances), model_(model) {
  for (const ComparedOutput& y : ordinary.outputs) {
    scales_[y.name] = std::max(scales_[y.name], y.difference.scale);
    if (y.first.non_finite > 0) non_finite_.insert(y.name);
  }
}

/// The user's tolerances are meant for the usual scale, and a lower precision for the usual range.
bool WideRange::is_exempt(const std::string& output) const {
  const Rounding rounding = ordinary_.rounding_for(output);
  return tolerances_.are_given_for(output) || rounding.is_lowered || rounding.holds_codes;
}

std::vector<ComparedOutput> WideRange::judge(const NamedTensors& inputs, const NamedTensors& first,
                                             const NamedTensors& second) {
  const std::vector<const Tensor*> partners = pair_up(first, second, ordinary_);
  std::optional<Movements> movements;
  std::optional<bool> is_undefined;
  std::vector<ComparedOutput> outputs;
  was_conclusive_ = true;
  for (size_t i = 0; i < first.size(); ++i) {
    const auto& [name, a] = first[i];
    if (partners[i] == nullptr || is_exempt(name)) continue;
    const Tensor& b = *partners[i];
    const Rounding rounding = ordinary_.rounding_for(name);
    ComparedOutput y{
        name, ordinary_.input_sets.size(), Type::of(a), statistics_of(a), statistics_of(b), difference_of(a, b)};
    // A probability that has saturated near 0 has no scale of its own.
    y.difference.scale = std::max(y.difference.scale, scales_[name]);
    if (is_float(a.dtype())) y.limit = std::min(kWideMargin * rounding.usual, rounding.highest);
    y.objection = objection_to(name, a, b, y.difference,
                               {.quantiles = tolerances_.quantiles, .statistics = tolerances_.statistics}, y.limit);
    const bool has_16_bits = rounding.precision.ends_with("float16");
    bool shows_nothing = (y.first.non_finite > 0 && !non_finite_.contains(name)) ||
                         (has_16_bits && y.second.non_finite > y.first.non_finite);
    if (!y.objection.empty() && !shows_nothing) {
      if (!is_undefined) is_undefined = leaves_a_domain(model_, inputs);
      if (!movements) movements = movements_under_noise(model_, inputs, ordinary_.rounding.step);
      const double moved = (*movements)[name];
      const bool is_ill_conditioned = std::isfinite(y.difference.largest) && is_float(a.dtype())
                                          ? kWideMargin * moved >= y.difference.largest
                                          : moved > y.limit * y.difference.scale;
      shows_nothing = *is_undefined || is_ill_conditioned;
    }
    was_conclusive_ = was_conclusive_ && !shows_nothing;
    if (!shows_nothing) outputs.push_back(std::move(y));
  }
  return outputs;
}

std::optional<WideRange::Mismatch> WideRange::find_mismatch(const InputOptions& data, Runner& first, Runner& second) {
  const Graph& graph = *model_.model()->graph;
  const auto is_left_out = [&](const ComparedOutput& y) { return is_exempt(y.name); };
  if (!data.is_generated() || !widened(data, graph, kRanges[0]) || std::ranges::all_of(ordinary_.outputs, is_left_out))
    return std::nullopt;
  note_ = "Wider inputs show nothing for this model, so saturation was not tried; --val-range sets a range.";
  if (lets_values_decide_the_work(graph)) return std::nullopt;
  for (const ValueRange range : kRanges) {
    try {
      const InputOptions wide = *widened(data, graph, range);
      // What there is to say about the inputs has been said for the usual ones.
      const log::Muted quiet;
      Mismatch trial{InputSets(graph, wide, 1)[0]};
      trial.expected = first.outputs(trial.inputs);
      trial.outputs = judge(trial.inputs, trial.expected, second.outputs(trial.inputs));
      if (std::ranges::any_of(trial.outputs, [](const ComparedOutput& y) { return !y.objection.empty(); })) {
        note_ =
            fmt::format("They differ only on the last set of inputs, which is wider: [{},{}].", range.low, range.high);
        return trial;
      }
      if (!was_conclusive_) continue;
      note_ = fmt::format("They also agree on wider inputs, in [{},{}].", range.low, range.high);
      break;
    } catch (const Error& error) {
      log::verbose("Inputs in [{},{}] don't run: {}", range.low, range.high, error.what());
    }
  }
  return std::nullopt;
}

void add_mismatch(Comparison& comparison, const WideRange::Mismatch& mismatch) {
  comparison.outputs.insert(comparison.outputs.end(), mismatch.outputs.begin(), mismatch.outputs.end());
  comparison.input_sets.push_back(shapes_in(mismatch.inputs));
}

}  // namespace netgraft
