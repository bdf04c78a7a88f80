// Calibrates a graph, and leaves in floats what would cost too much.
#include <numeric>
#include <ranges>

#include "formats/tflite/write/file.hpp"
#include "formats/tflite/write/integer_form.hpp"
#include "formats/tflite/write/integer_rules.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "formats/tflite/write/precision.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "ir/sources.hpp"
#include "platform/process.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "surgery/interface.hpp"

namespace netgraft::tflite {
namespace {

/// A tensor with a wider range holds a mask.
constexpr double kHuge = 1e8;

using Names = std::unordered_set<std::string>;
using ValueSet = std::unordered_set<const Value*>;

bool is_computed_float(const Value* x) { return x != nullptr && x->dtype() == DType::Float32 && !x->constant; }

/// The floats that come of the inputs' values or of tables, and not of sizes.
Values signals_of(const Graph& graph) {
  Values signals;
  std::ranges::copy_if(graph.inputs(), std::back_inserter(signals), is_computed_float);
  ValueSet reached(graph.inputs().begin(), graph.inputs().end());
  for (const Node* node : graph.nodes()) {
    if (node->op == "SHAPE" ||
        std::ranges::none_of(operands_of(*node), [&](const Value* x) { return reached.contains(x); }))
      continue;
    reached.insert(node->outputs().begin(), node->outputs().end());
    std::ranges::copy_if(node->outputs(), std::back_inserter(signals), is_computed_float);
  }
  return signals;
}

/// The outputs. Where a choice comes first, the least error can change them altogether, so what it reads stands in.
Values judged_tensors(const Graph& graph) {
  ValueSet chosen;
  Values judged;
  for (const Node* node : graph.nodes()) {
    const Values operands = operands_of(*node);
    const bool follows = std::ranges::any_of(operands, [&](const Value* x) { return chosen.contains(x); });
    const bool makes_integers =
        std::ranges::any_of(node->outputs(), [](const Value* y) { return !is_float(y->dtype()); });
    const bool chooses = node->op != "SHAPE" && (makes_integers || !node->regions().empty()) &&
                         std::ranges::any_of(operands, is_computed_float);
    if (chooses && !follows) std::ranges::copy_if(operands, std::back_inserter(judged), is_computed_float);
    // A comparison alone changes little, as it does in an activation.
    const bool compares = node->output()->dtype() == DType::Bool;
    if (follows || (chooses && !compares) || node->op == "WHERE")
      chosen.insert(node->outputs().begin(), node->outputs().end());
  }
  std::ranges::copy_if(graph.outputs(), std::back_inserter(judged),
                       [&](const Value* y) { return is_computed_float(y) && !chosen.contains(y); });
  ValueSet seen;
  std::erase_if(judged, [&](const Value* y) { return y->is_input() || !seen.insert(y).second; });
  return judged;
}

/// Concatenations of very different ranges, such as boxes and scores, on the way to an output, and all after them.
Names mixed_ranges(const Graph& graph, const Extents& extents) {
  constexpr double kLargestRatio = 16;
  const auto only_moves = [](const Node& node) {
    return rule_for(node) == IntegerRule::Moves || node.op == "CONCATENATION";
  };
  ValueSet leaving(graph.outputs().begin(), graph.outputs().end());
  for (const Node* node : graph.nodes() | std::views::reverse) {
    if (only_moves(*node) && std::ranges::any_of(node->outputs(), [&](const Value* y) { return leaving.contains(y); }))
      leaving.insert(node->inputs().begin(), node->inputs().end());
  }
  Names mixed;
  for (const Node* node : graph.nodes()) {
    if (!only_moves(*node) || !leaving.contains(node->output())) continue;
    Reals steps;
    for (const Value* x : node->inputs() | std::views::filter(is_computed_float)) {
      if (mixed.contains(x->name)) steps.push_back(HUGE_VAL);
      if (extents.contains(x->name)) steps.push_back(scales_covering(extents.at(x->name)).scales.reals()[0]);
    }
    if (!steps.empty() && std::ranges::max(steps) > kLargestRatio * std::ranges::min(steps))
      mixed.insert(node->output()->name);
  }
  return mixed;
}

/// Writes the graph with only its judged tensors for outputs, and has it run.
class Trials {
 public:
  Trials(const Model& model, Calibrator& calibrator)
      : model_(model), calibrator_(calibrator), judged_(names_of(judged_tensors(*model.graph))) {}

  Extents measure() {
    Extents extents = calibrator_.measure(written(nullptr), names_of(signals_of(*model_.graph)));
    std::erase_if(extents,
                  [](const auto& entry) { return !(std::abs(entry.second.highest - entry.second.lowest) < kHuge); });
    return extents;
  }

  std::optional<double> error_with(const Calibrated& plan, size_t most_sets = SIZE_MAX) {
    return judged_.empty() ? std::nullopt : calibrator_.error_of(written(&plan), most_sets);
  }

 private:
  Path written(const Calibrated* plan) {
    Model trial = copy_model(model_);
    Graph& graph = *trial.graph;
    const TensorNames names(graph);
    const Values outputs = graph.outputs();
    graph.clear_outputs();
    for (const std::string& name : judged_) graph.add_output(names.find(name), {.name = name});
    for (Value* y : plan == nullptr ? outputs : Values()) {
      if (!std::ranges::contains(graph.outputs(), y)) graph.add_output(y, {.name = y->name});
    }
    if (plan != nullptr) fold_into_integers(graph, plan);
    Path path = scratch_.path() / fmt::format("{}.tflite", ++count_);
    std::filesystem::remove(scratch_.path() / fmt::format("{}.tflite", count_ - 1));
    write_model(trial, path);
    return path;
  }

  const Model& model_;
  Calibrator& calibrator_;
  Strings judged_;
  ScratchFolder scratch_{std::filesystem::temp_directory_path()};
  int count_ = 0;
};

/// Tries each stretch of operators alone, and leaves the worst in floats until the error is small enough.
double keep_within_bound(const Strings& candidates, Trials& trials, double bound, Calibrated& plan) {
  constexpr size_t kMostStretches = 48;
  constexpr size_t kSetsForRanking = 4;
  const size_t length = (candidates.size() + kMostStretches - 1) / kMostStretches;
  std::vector<Strings> stretches;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (i % length == 0) stretches.emplace_back();
    stretches.back().push_back(candidates[i]);
  }
  Progress progress("Finding the operators that 8 bits harm most", stretches.size());
  std::multimap<double, const Strings*, std::greater<>> ranking;
  for (const Strings& stretch : stretches) {
    Calibrated alone = plan;
    alone.in_floats.insert(candidates.begin(), candidates.end());
    for (const std::string& name : stretch) alone.in_floats.erase(name);
    ranking.emplace(*trials.error_with(alone, kSetsForRanking), &stretch);
    progress.advance(1);
  }
  const Names always = plan.in_floats;
  const auto error_without = [&](size_t count) {
    plan.in_floats = always;
    for (const Strings* stretch : ranking | std::views::values | std::views::take(count))
      plan.in_floats.insert(stretch->begin(), stretch->end());
    return *trials.error_with(plan);
  };
  const size_t enough = *std::ranges::partition_point(
      std::views::iota(size_t{1}, ranking.size() + 1),
      [&](size_t count) { return count < ranking.size() && error_without(count) > bound; });
  require(enough < ranking.size(),
          "no operator can have 8 bits with an error of at most {}; raise --int8-max-error, or use --quantize", bound);
  const double error = error_without(enough);
  log::info("{} of {} operators stay in floats, to keep the error under its bound",
            plan.in_floats.size() - always.size(), candidates.size());
  return error;
}

Value* conversion(Builder& b, Value* x, const Scales& scales, bool quantizes) {
  Attributes notes;
  note_scales(notes, quantizes ? output_place(0) : input_place(0), scales);
  return emit(b, {quantizes ? scales.zero_points.dtype() : DType::Float32, x->type.shape},
              quantizes ? "QUANTIZE" : "DEQUANTIZE", {x}, notes);
}

/// Those of the integers next to a float input or output, or else those of its extent.
Scales scales_at(const Value* x, const std::string& name, const Extents& extents) {
  const Node* maker = x->producer();
  if (maker != nullptr && maker->op == "DEQUANTIZE") return *noted_scales(maker->attributes, input_place(0));
  if (x->is_input() && x->is_used() && x->uses()[0].user->op == "QUANTIZE")
    return *noted_scales(x->uses()[0].user->attributes, output_place(0));
  require(extents.contains(x->name), "'{}' has no scale, so it can't hold quantised integers", name);
  return scales_covering(extents.at(x->name));
}

void quantize_interface(Graph& graph, const std::string& name, DType dtype, const Extents& extents,
                        const Names& mixed) {
  for (Value* input : graph.inputs()) {
    if (!goes_by(input->name, name)) continue;
    const std::vector<Use> uses(input->uses().begin(), input->uses().end());
    Builder b(graph, kLoweringOpset, graph.first());
    Value* reals = conversion(b, input, recoded(scales_at(input, name, extents), dtype), false);
    input->type.dtype = dtype;
    for (const Use& use : uses) use.user->set_input(use.index, reals);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* y = graph.outputs()[i];
    if (!goes_by(graph.output_info(i).name, name)) continue;
    require(!mixed.contains(y->name),
            "the output '{}' joins very different ranges, such as boxes and scores, and one scale would lose the "
            "smaller; leave it in floats, or name its parts with --outputs",
            name);
    Builder b(graph, kLoweringOpset);
    graph.set_output(i, conversion(b, y, recoded(scales_at(y, name, extents), dtype), true));
    graph.output_info(i).declared = graph.outputs()[i]->type;
  }
}

std::optional<double> calibrate(Model& model, const OwnPrecision& precision, Extents& extents, Names& mixed) {
  Graph& graph = *model.graph;
  name_tensors(graph);
  Trials trials(model, *precision.calibrator);
  extents = trials.measure();
  mixed = mixed_ranges(graph, extents);
  if (!mixed.empty())
    log::info("An output joins very different ranges, so its parts keep their own scales and are joined as floats");
  Calibrated plan{extents, mixed};
  Strings candidates;
  for (const Node* node : graph.nodes()) {
    const std::string& name = node->output()->name;
    if (!precision.is_chosen(*node)) plan.in_floats.insert(name);
    const bool rounds =
        rule_for(*node) != IntegerRule::None && (rule_for(*node) != IntegerRule::Moves || node->input(0)->constant);
    if (rounds && extents.contains(name) && !plan.in_floats.contains(name)) candidates.push_back(name);
  }
  require(!candidates.empty(), "it has no operator, outside branches and loops, to compute in 8 bits");
  auto error = trials.error_with(plan);
  if (error > precision.most_error && std::ranges::contains(graph.nodes(), "FULLY_CONNECTED", &Node::op)) {
    plan.scales_dense_channels = true;
    const auto finer = trials.error_with(plan);
    plan.scales_dense_channels = *finer <= precision.most_error || *finer < 0.9 * *error;
    if (plan.scales_dense_channels) error = finer;
  }
  if (error > precision.most_error) error = keep_within_bound(candidates, trials, precision.most_error, plan);
  fold_into_integers(graph, &plan);
  return error;
}

}  // namespace

std::optional<double> quantize_fully(Model& model, const OwnPrecision& precision) {
  Graph& graph = *model.graph;
  const auto has_codes = [](const Node* node) {
    return rule_for(*node) == IntegerRule::Layer && is_integer(node->output()->dtype());
  };
  Extents extents;
  Names mixed;
  std::optional<double> error;
  if (std::ranges::any_of(graph.nodes(), has_codes)) {
    log::info("The model is quantised already, and stays so; it needs no calibration");
  } else {
    error = calibrate(model, precision, extents, mixed);
  }
  for (const auto& [name, dtype] : precision.interface) quantize_interface(graph, name, dtype, extents, mixed);
  fold_into_integers(graph);
  return error;
}

}  // namespace netgraft::tflite
