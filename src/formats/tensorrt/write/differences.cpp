#include "formats/tensorrt/write/differences.hpp"

#include <cmath>
#include <limits>

#include "backend/mapping.hpp"
#include "formats/tensorrt/write/preflight.hpp"
#include "passes/opset.hpp"
#include "passes/opset/tools.hpp"

namespace netgraft::tensorrt {
namespace {

Builder builder_for(Node& node) { return Builder::before(node, kLoweringOpset); }

bool rounds_up(const Node& node, const Release& /*release*/) { return node.attributes.flag("ceil_mode"); }
void pad_instead_of_rounding(Node& node) { spell_as_before(node, 10); }

bool is_batch_first(const Node& node, const Release& /*release*/) { return node.attributes.flag("layout"); }
void make_time_first(Node& node) { spell_as_before(node, 14); }

bool may_end_early(const Node& loop, const Release& /*release*/) {
  const Graph& body = loop.region("body");
  const bool stacks = loop.output_count() + 2 > loop.inputs().size();
  if (!stacks) return false;
  if (loop.input(0) == nullptr || constant_scalar(loop.input(0)) >= INT32_MAX) return true;
  const Value* goes_on = body.outputs().at(0);
  while (goes_on->produced_by("Identity") != nullptr) goes_on = goes_on->producer()->input(0);
  const bool starts = loop.input(1) == nullptr || constant_scalar(loop.input(1)) == 1;
  return !starts || (goes_on != body.inputs().at(1) && constant_scalar(goes_on) != 1);
}

bool reduces_nothing(const Node& node, const Release& /*release*/) {
  return node.attributes.flag("noop_with_empty_axes") &&
         (node.input(1) == nullptr || node.input(1)->type.fixed_shape() == Ints{0});
}

void apply_to_each_element(Node& node) {
  Builder b = builder_for(node);
  Value* x = node.input(0);
  Value* y = node.op == "ReduceSumSquare" ? b.mul(x, x) : x;
  if (node.op == "ReduceL1" || node.op == "ReduceL2") y = b.op("Abs", {x});
  if (node.op == "ReduceLogSum") y = b.op("Log", {x});
  replace_outputs(node, {y});
}

/// The axes of input 0 that the indices point into.
Ints indexed_axes(const Node& node) {
  if (!node.op.ends_with("ND")) return {normalize_axis(node.attributes.integer("axis", 0), node.input(0)->rank())};
  const int64_t first = node.attributes.integer("batch_dims", 0);
  return axis_range(first, first + node.input(1)->dim(-1).constant().value_or(0));
}

bool may_count_from_end(const Node& node, const Release& /*release*/) {
  const Value* x = node.input(0);
  if (!x->has_rank() || !node.input(1)->has_rank() || opset::is_never_negative(node.input(1))) return false;
  const auto is_dynamic = [&](int64_t axis) { return !x->dim(axis).is_constant(); };
  return node.op.starts_with("Scatter") || std::ranges::any_of(indexed_axes(node), is_dynamic);
}

void count_from_front(Node& node) {
  Builder b = builder_for(node);
  Value* sizes = b.sizes_of(node.input(0), indexed_axes(node));
  Value* places = opset::from_front(b, node.input(1), node.op.ends_with("ND") ? sizes : as_scalar(b, sizes));
  // This changes no valid index, and shows that none is negative.
  node.set_input(1, b.op("Max", {places, b.scalar_like(places, 0)}));
}

bool lacks_threshold(const Node& node, const Release& release) { return !release.is_rtx() && node.input(4) == nullptr; }

void state_threshold(Node& node) { node.set_input(4, builder_for(node).real(std::numeric_limits<float>::lowest())); }

bool has_several_classes(const Node& node, const Release& release) {
  return !release.is_rtx() && node.input(1)->has_rank() && node.input(1)->dim(1) != 1;
}

/// Each class becomes an image of its own.
void suppress_class_by_class(Node& node) {
  Builder b = builder_for(node);
  Values inputs = node.inputs();
  Value* classes = b.sizes_of(inputs[1], {1});
  Value* repeats = b.concat({b.ints({1}), classes, b.ints({1, 1})}, 0);
  inputs[0] = merge_axes(b, b.op("Expand", {b.unsqueeze(inputs[0], {1}), repeats}), 0, 2);
  inputs[1] = b.unsqueeze(merge_axes(b, inputs[1], 0, 2), {1});
  Value* selected = b.op("NonMaxSuppression", inputs, node.attributes);
  Value* row = b.slice(selected, 1, 0, 1);
  Value* image = b.div(row, classes);
  replace_outputs(node, {b.concat({image, b.sub(row, b.mul(image, classes)), b.slice(selected, 1, 2, 3)}, 1)});
}

bool has_many_candidates(const Node& node, const Release& release) {
  constexpr int64_t kMostCandidates = 5000;
  if (release.is_rtx() || release.truncates_nms) return false;
  const Dim count = node.input(1)->has_rank() ? node.input(1)->dim(2) : Dim::unknown();
  return minimum(count, kMostCandidates) != count;
}

/// In ONNX the lists have entries only for the activations that take one.
bool misplaces_parameters(const Node& node, const Release& /*release*/) {
  if (!node.attributes.has("activations")) return false;
  const Strings names = node.attributes.strings("activations");
  const auto is_misplaced = [&](const char* list, std::string_view takers) {
    const auto takes_one = [&](const std::string& name) { return is_among(name, takers); };
    return node.attributes.has(list) && !std::ranges::is_partitioned(names, takes_one);
  };
  return is_misplaced("activation_alpha", "Affine Elu HardSigmoid LeakyRelu ScaledTanh ThresholdedRelu") ||
         is_misplaced("activation_beta", "Affine HardSigmoid ScaledTanh");
}

bool scales_unevenly(const Node& node, const Release& /*release*/) {
  const Value* x = node.input(0);
  const Value* scales = node.input(node.inputs().size() == 2 ? 1 : 2);
  if (scales == nullptr || !scales->constant || !x->has_rank()) return false;
  const Ints axes = node.attributes.ints("axes", all_axes(x));
  for (const auto [axis, scale] : std::views::zip(axes, scales->constant->reals())) {
    const double size = scale * static_cast<double>(x->dim(axis).constant().value_or(1));
    if (size != std::floor(size)) return true;
  }
  return false;
}

bool has_crossed_bounds(const Node& node, const Release& /*release*/) {
  const auto bounds = clip_bounds(node);
  return bounds && bounds->first > bounds->second;
}

void clip_in_two_steps(Node& node) {
  Builder b = builder_for(node);
  replace_outputs(node, {b.op("Min", {b.op("Max", {node.input(0), node.input(1)}), node.input(2)})});
}

constexpr auto kDifferences = std::to_array<Difference>({
    // These were seen in TensorRT for RTX 1.7.1.
    {"AveragePool LpPool MaxPool", "ceil_mode would keep a window that starts in the padding", rounds_up,
     pad_instead_of_rounding},
    {"GRU LSTM RNN", "its layout would be ignored", is_batch_first, make_time_first},
    {"Loop", "it may end early, and its stacked outputs would still have the length of the trip count", may_end_early},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare", "without axes it would return its input", reduces_nothing,
     apply_to_each_element},
    // IGatherLayer and IScatterLayer in include/NvInfer.h of 10.3.
    {"Gather GatherElements GatherND ScatterElements ScatterND", "a negative index would be undefined",
     may_count_from_end, count_from_front},
    // INMSLayer, in the same file.
    {"NonMaxSuppression", "without a threshold it would drop scores of 0 or less", lacks_threshold, state_threshold},
    {"NonMaxSuppression", "its results would be ordered by score, and not by class", has_several_classes,
     suppress_class_by_class},
    {"NonMaxSuppression",
     "it may have over 5,000 candidates, of which TensorRT sees only the best; --trt-truncate-nms accepts that",
     has_many_candidates},
    // ActivationType::kCLIP and ResizeCoordinateTransformation, in the same file.
    {"Clip", "its minimum is above its maximum, and would win", has_crossed_bounds, clip_in_two_steps},
    {"Resize", "it would sample by the ratio of the rounded sizes, and not by its scales", scales_unevenly, decompose},
    // The importer of GRU in onnxOpImporters.cpp of onnx-tensorrt 10.1.
    {"GRU LSTM RNN", "the parameters of its activations would go to other activations", misplaces_parameters},
});

}  // namespace

Refusals renamed_inputs(const Graph& graph) {
  Refusals refusals;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value* y = graph.outputs()[i];
    if (!y->is_input() || y->name != graph.output_info(i).name) continue;
    refusals.push_back({fmt::format("input '{}'", y->name),
                        "an output has the same name, so TensorRT would rename it; leave that out with --outputs"});
  }
  return refusals;
}

const Difference* difference_in(const Node& node, const Release& release) {
  if (!node.is_standard()) return nullptr;
  for (const Difference& difference : kDifferences) {
    if (is_among(node.op, difference.ops) && difference.applies(node, release)) return &difference;
  }
  return nullptr;
}

}  // namespace netgraft::tensorrt
