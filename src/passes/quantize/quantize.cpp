#include "passes/quantize.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "builder/builder.hpp"
#include "ir/edit.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

constexpr double kSteps = 127;

/// It has an activation for an operand, and none that is quantised already.
bool is_layer(const Node& node) {
  const auto is_usable = [](const Value* x) {
    return x != nullptr && is_float(x->dtype()) && x->dtype() != DType::Float64 &&
           x->produced_by("DequantizeLinear") == nullptr;
  };
  const bool convolves = node.is("Conv") || node.is("ConvTranspose");
  return (convolves || node.is("Gemm") || node.is("MatMul")) && is_usable(node.input(0)) && is_usable(node.input(1)) &&
         !node.input(0)->constant && (!convolves || node.input(1)->constant);
}

/// The activations of `node` that go through 8 bits.
std::vector<Use> operands_to_quantize(Node& node, const NodeChoice& is_chosen) {
  const auto is_chosen_layer = [&](const Node* other) {
    return other != nullptr && is_layer(*other) && is_chosen(*other);
  };
  if (is_chosen_layer(&node))
    return node.input(1)->constant ? std::vector<Use>{{&node, 0}} : std::vector<Use>{{&node, 0}, {&node, 1}};
  // A residual sum fuses with its convolution only if the shortcut is quantised too.
  if (!node.is("Add")) return {};
  for (const size_t i : {0, 1}) {
    const Node* conv = node.input(i)->produced_by("Conv");
    const Value* shortcut = node.input(1 - i);
    if (is_chosen_layer(conv) && node.input(i)->has_one_use() && !shortcut->constant &&
        shortcut->type.shape == node.input(i)->type.shape)
      return {{&node, 1 - i}};
  }
  return {};
}

/// The axis along which a layer's weights have their output channels.
std::optional<int64_t> channel_axis(const Node& layer) {
  const int64_t rank = layer.input(1)->rank();
  if (layer.is("Conv")) return 0;
  if (layer.is("ConvTranspose")) return layer.attributes.integer("group", 1) == 1 ? std::optional(1) : std::nullopt;
  if (layer.is("Gemm")) return layer.attributes.flag("transB") ? 0 : 1;
  return rank == 2 ? std::optional(1) : std::nullopt;
}

/// A scale must be a positive normal number in its type.
Tensor scales_for(Reals ranges, DType dtype, Ints shape) {
  for (double& range : ranges) range = std::max(range / kSteps, dtype == DType::Float16 ? 0x1p-14 : 1e-20);
  return Tensor::of_reals(dtype, std::move(shape), ranges);
}

Value* quantized_weights(Builder& b, const Value& weights, std::optional<int64_t> axis) {
  const Tensor& content = weights.constant.value();
  const int64_t channels = axis ? content.shape()[*axis] : 1;
  const int64_t run = axis ? element_count(std::span(content.shape()).subspan(*axis + 1)) : 1;
  Reals ranges(channels);
  content.stream_reals([&](std::span<const double> values, int64_t index) {
    for (const double x : values) {
      require(std::isfinite(x), "the weight '{}' holds NaN or infinity", weights.name);
      double& range = ranges[index++ / run % channels];
      range = std::max(range, std::abs(x));
    }
  });
  const Ints shape = axis ? Ints{channels} : Ints();
  const Tensor scales = scales_for(ranges, content.dtype(), shape);
  const auto fill = [steps = scales.reals(), run](char* result, auto operands, int64_t first, int64_t count) {
    Reals values(count);
    decode(operands[0].dtype(), operands[0].part(first, count).data(), values);
    for (int64_t i = first; double& x : values)
      x = std::clamp(std::nearbyint(x / steps[i++ / run % std::ssize(steps)]), -kSteps, kSteps);
    encode(values, DType::Int8, result);
  };
  Value* stored = b.constant(Tensor::computed_in_parts(DType::Int8, content.shape(), {&content, 1}, fill));
  stored->name = weights.name;
  Value* zeros = b.constant(Tensor::of_ints(DType::Int8, shape, Ints(channels, 0)));
  return b.op("DequantizeLinear", {stored, b.constant(scales), zeros},
              axis ? Attributes{{"axis", *axis}} : Attributes());
}

/// The step to 16 bits may have put casts after the tensor that was measured.
std::optional<double> range_of(const Value* x, const Ranges& ranges) {
  while (!ranges.contains(x->name) && x->produced_by("Cast") != nullptr) x = x->producer()->input(0);
  const auto found = ranges.find(x->name);
  return found != ranges.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

Strings tensors_to_calibrate(Graph& graph, const NodeChoice& is_chosen) {
  std::unordered_map<std::string, int> counts;
  for (const Value* input : graph.inputs()) ++counts[input->name];
  for (const Node* node : graph.nodes()) {
    for (const Value* y : node->outputs()) ++counts[y->name];
  }
  Strings names;
  std::unordered_map<const Value*, bool> seen;
  for (Node* node : graph.nodes()) {
    for (const auto [user, index] : operands_to_quantize(*node, is_chosen)) {
      Value* x = user->input(index);
      if (seen[x]) continue;
      seen[x] = true;
      if (x->producer() != nullptr && (x->name.empty() || counts[x->name] > 1)) {
        const std::string stem = x->producer()->origin ? x->producer()->origin->name : x->producer()->op;
        int number = 0;
        while (counts[x->name = fmt::format("{}/{}", stem, number)]++ > 0) ++number;
      }
      names.push_back(x->name);
    }
  }
  return names;
}

void quantize(Model& model, const Ranges& ranges, const NodeChoice& is_chosen) {
  Graph& graph = *model.graph;
  std::vector<std::vector<Use>> plan;
  int64_t layers = 0;
  int64_t unmeasured = 0;
  for (Node* node : graph.nodes()) {
    std::vector<Use> operands = operands_to_quantize(*node, is_chosen);
    if (operands.empty()) continue;
    const bool is_measured = std::ranges::all_of(
        operands, [&](const Use& use) { return range_of(use.user->input(use.index), ranges).has_value(); });
    if (is_layer(*node) && is_measured) ++layers;
    if (is_layer(*node) && !is_measured) ++unmeasured;
    if (is_measured) plan.push_back(std::move(operands));
  }
  require(layers > 0, "{}",
          unmeasured > 0 ? "the calibration cache has none of this model's tensors; delete it to calibrate anew"
                         : "it has no convolution or matrix product, outside branches and loops, to compute in 8 bits");
  if (unmeasured > 0) log::warning("{} layers stay in floats, as the calibration cache lacks their inputs", unmeasured);

  std::unordered_map<const Value*, Value*> activations;
  std::map<std::pair<const Value*, std::optional<int64_t>>, Value*> weights;
  for (const std::vector<Use>& operands : plan) {
    Node& node = *operands[0].user;
    Builder b(graph, model.opset(), &node);
    b.origin = node.origin;
    if (is_layer(node) && node.input(1)->constant) {
      Value*& stored = weights[{node.input(1), channel_axis(node)}];
      if (stored == nullptr) stored = quantized_weights(b, *node.input(1), channel_axis(node));
      node.set_input(1, stored);
    }
    for (const Use& use : operands) {
      Value* x = node.input(use.index);
      Value*& rounded = activations[x];
      if (rounded == nullptr) {
        Value* scale = b.constant(scales_for({range_of(x, ranges).value()}, x->dtype(), {}));
        Value* zero = b.scalar(DType::Int8, 0);
        rounded = b.op("DequantizeLinear", {b.op("QuantizeLinear", {x, scale, zero}), scale, zero});
      }
      node.set_input(use.index, rounded);
    }
  }
  erase_dead_code(graph);
  log::info("{} layers compute in 8 bits", layers);
}

}  // namespace netgraft
