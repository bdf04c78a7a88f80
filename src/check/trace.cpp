// Follows the error through the graph.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "analysis/infer.hpp"
#include "check/comparison.hpp"
#include "inspect/drawing.hpp"
#include "ir/copy_model.hpp"
#include "ir/sources.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"
#include "workers/inputs/inputs.hpp"
#include "workers/output_parts.hpp"
#include "workers/repro.hpp"

namespace netgraft {
namespace {

constexpr int64_t kMostElementsAtOnce = 32 << 20;
/// How many times larger than its operands' a node's error must be to stand out.
constexpr double kJump = 30;

using Differences = std::unordered_map<const Value*, Difference>;

/// The number of elements in each. One that can't be inferred is taken for as large as the largest before it.
Ints sizes_of(const Values& tensors, const Model& model, const NamedTensors& inputs) {
  Model fixed = copy_model(model);
  const TensorNames names(*fixed.graph);
  int64_t largest = 1;
  for (const auto& [name, tensor] : feeds_from(inputs, *model.graph)) {
    names.find(name)->type = Type::of(tensor);
    largest = std::max(largest, tensor.count());
  }
  try {
    infer_model(fixed);
  } catch (const Error& error) {
    log::verbose("Shape inference stopped at {}", error.what());
  }
  Ints sizes;
  for (const Value* y : tensors) {
    const auto shape = names.find(y->name)->type.fixed_shape();
    largest = std::max(largest, sizes.emplace_back(shape ? element_count(*shape) : largest));
  }
  return sizes;
}

Differences compare_inner(const NamedTensors& inputs, ModelRunner& guide, Runner& other) {
  Values tensors = inner_tensors(*guide.model()->graph);
  if (other.model() != nullptr) {
    const auto shared = names_of(inner_tensors(*other.model()->graph)) | std::ranges::to<std::unordered_set>();
    std::erase_if(tensors, [&](const Value* y) { return !shared.contains(y->name); });
  }
  const Ints sizes = sizes_of(tensors, *guide.model(), inputs);
  Progress progress("Comparing inner tensors", tensors.size());
  Differences differences;
  for (size_t next = 0; next < tensors.size();) {
    std::unordered_map<std::string, const Value*> batch;
    Strings names;
    for (int64_t held = 0; next < tensors.size() && (held == 0 || held + sizes[next] <= kMostElementsAtOnce); ++next) {
      held += sizes[next];
      batch[names.emplace_back(tensors[next]->name)] = tensors[next];
    }
    const NamedTensors theirs = other.inner(inputs, names);
    const NamedTensors ours = guide.inner(inputs, names_in(theirs));
    for (const auto& [a, b] : std::views::zip(ours, theirs)) {
      // A tool may keep the name of a tensor that it transposes, or gives another type.
      const bool is_rearranged = a.second.shape() != b.second.shape() && a.second.count() == b.second.count();
      if (!is_rearranged && is_float(a.second.dtype()) == is_float(b.second.dtype()))
        differences[batch.at(a.first)] = difference_of(a.second, b.second);
    }
    progress.advance(names.size());
  }
  return differences;
}

/// The tensors whose error can have reached `wrong`: no tensor on the way there agrees.
std::unordered_set<const Value*> suspects_behind(const Value* wrong, const Differences& differences, double noise) {
  std::unordered_set<const Value*> suspects;
  walk_back(*wrong, [&](const Value& value) {
    const auto found = differences.find(&value);
    const bool agrees = &value != wrong && found != differences.end() && found->second.error() <= noise;
    return !agrees && value.producer() != nullptr && suspects.insert(&value).second;
  });
  return suspects;
}

/// Errors grow along a graph, so the first above the tolerance may come long after the cause. This is the first that
/// is far above those of its operands, or else the one that is furthest above.
const Value* onset(const Graph& graph, const Value* wrong, const Differences& differences, Rounding rounding) {
  // The user's tolerance may be finer than rounding.
  rounding.step = std::min(rounding.step, differences.at(wrong).error() / kJump);
  const auto suspects = suspects_behind(wrong, differences, rounding.step);
  std::unordered_map<const Value*, double> errors;
  const Value* steepest = wrong;
  double highest_jump = 0;
  for (const Node* node : graph.nodes()) {
    double inherited = rounding.step;
    for (const Value* x : operands_of(*node)) inherited = std::max(inherited, errors[x]);
    for (const Value* y : node->outputs()) {
      const auto found = differences.find(y);
      errors[y] = found != differences.end() ? found->second.error() : inherited;
      if (found == differences.end() || !suspects.contains(y)) continue;
      const double jump = errors[y] / inherited;
      if (jump >= kJump && errors[y] >= rounding.usual) return y;
      if (jump <= highest_jump || std::isnan(jump)) continue;
      highest_jump = jump;
      steepest = y;
    }
  }
  return steepest;
}

Origin origin_of(const Value& tensor) {
  const Node& node = *tensor.producer();
  return node.origin ? *node.origin : Origin{node.name.empty() ? tensor.name : node.name, node.qualified_op()};
}

}  // namespace

void trace_difference(Comparison& comparison, const NamedTensors& inputs, ModelRunner& guide, Runner& other,
                      const Path& repro) {
  const Graph& graph = *guide.model()->graph;
  const ComparedOutput& worst = comparison.worst();
  Differences differences;
  std::string obstacle = other.why_opaque();
  try {
    if (obstacle.empty()) differences = compare_inner(inputs, guide, other);
  } catch (const Error& error) {
    obstacle = error.what();
  }
  if (obstacle.empty() && differences.empty() && !inner_tensors(graph).empty())
    obstacle = "no inner tensor has the same name in both";
  if (!obstacle.empty()) comparison.notes.push_back(fmt::format("Inner tensors can't be compared: {}.", obstacle));

  std::unordered_map<std::string, const Value*> outputs;
  for (size_t i = 0; i < graph.outputs().size(); ++i) outputs[graph.output_info(i).name] = graph.outputs()[i];
  const auto value_of = [&](const ComparedOutput& y) { return outputs.at(output_holding(y.name, outputs).value()); };
  std::unordered_map<const Value*, std::string> output_names;
  for (const ComparedOutput& output : comparison.outputs) {
    // A sequence counts by its worst part.
    const Value* value = value_of(output);
    if (output.input_set != worst.input_set || (output_names.contains(value) && &output != &worst)) continue;
    output_names[value] = output.name;
    differences[value] = output.difference;
  }
  const Value* wrong = value_of(worst);
  const bool differs = !comparison.matches() && worst.difference.error() > 0;
  const Value* culprit =
      differs && obstacle.empty() ? onset(graph, wrong, differences, comparison.rounding_for(worst.name)) : nullptr;
  for (const Node* node : graph.nodes()) {
    for (const Value* y : node->outputs()) {
      if (!differences.contains(y)) continue;
      if (y == culprit) comparison.first_difference = comparison.trace.size();
      comparison.trace.push_back({output_names.contains(y) ? output_names[y] : y->name, origin_of(*y), differences[y]});
    }
  }
  if (culprit != nullptr && culprit->producer() != nullptr) {
    const Node& node = *culprit->producer();
    const NodeMark mark{node.describe(), NodeMark::Kind::Differs, "the first node that differs"};
    comparison.drawing = drawing_of(*guide.model(), {.title = guide.label(),
                                                     .facts = {"Only the nodes near the first that differs are drawn."},
                                                     .marks = {mark},
                                                     .centre = &node});
  }
  if (!differs || repro.empty()) return;
  Values compared;
  for (Value* y : inner_tensors(graph)) {
    if (differences.contains(y)) compared.push_back(y);
  }
  const Value* end = culprit != nullptr ? culprit : wrong;
  const auto is_tensor = [](const Value* y) { return y->type.is_tensor(); };
  if (end->is_graph_output() && !std::ranges::all_of(graph.outputs(), is_tensor)) {
    comparison.notes.emplace_back("No repro is written, as the model has sequences or maps for outputs.");
    return;
  }
  write_repro(repro, inputs, *guide.model(), *end, compared, other);
  comparison.notes.push_back(fmt::format(
      "To see it again, run in {}: netgraft compare model.onnx --load-inputs inputs.json --load-outputs outputs.json",
      repro.string()));
}

}  // namespace netgraft
