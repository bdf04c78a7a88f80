#include "passes/quantize.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "builder/builder.hpp"
#include "ir/edit.hpp"
#include "passes/quantize/biases.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

constexpr double kLeastScale = 1e-20;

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
std::vector<Use> operands_to_quantize(Node& node, const Int8Layers& layers) {
  const bool for_runtime = layers.form == IntegerForm::Runtime;
  const auto is_chosen_layer = [&](const Node* other) {
    return other != nullptr && is_layer(*other) && layers.is_chosen(*other);
  };
  if (is_chosen_layer(&node))
    return node.input(1)->constant ? std::vector<Use>{{&node, 0}} : std::vector<Use>{{&node, 0}, {&node, 1}};
  if (for_runtime && (node.is("GlobalAveragePool") || node.is("AveragePool") || node.is("ReduceMean"))) {
    const Node* rectifier = node.input(0)->produced_by("Relu");
    const Node* source = rectifier != nullptr ? rectifier->input(0)->producer() : nullptr;
    const bool ends_block =
        source != nullptr &&
        (is_chosen_layer(source) ||
         (source->is("Add") && !operands_to_quantize(*rectifier->input(0)->producer(), layers).empty()));
    return ends_block ? std::vector<Use>{{&node, 0}} : std::vector<Use>();
  }
  // A residual sum fuses with its convolution only if the shortcut is quantised too.
  if (!node.is("Add")) return {};
  for (const size_t i : {0, 1}) {
    const Node* conv = node.input(i)->produced_by("Conv");
    const Value* shortcut = node.input(1 - i);
    if (is_chosen_layer(conv) && node.input(i)->has_one_use() && !shortcut->constant &&
        shortcut->type.shape == node.input(i)->type.shape)
      return for_runtime ? std::vector<Use>{{&node, 0}, {&node, 1}} : std::vector<Use>{{&node, 1 - i}};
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
Tensor scales_for(Reals ranges, double steps, DType dtype, Ints shape) {
  for (double& range : ranges) range = std::max(range / steps, dtype == DType::Float16 ? 0x1p-14 : kLeastScale);
  return Tensor::of_reals(dtype, std::move(shape), ranges);
}

/// The step to 16 bits may have put casts after the tensor that was measured.
template <typename Figure>
const Figure* measured(const Value* x, const std::map<std::string, Figure>& figures) {
  while (!figures.contains(x->name) && x->produced_by("Cast") != nullptr) x = x->producer()->input(0);
  const auto found = figures.find(x->name);
  return found != figures.end() ? &found->second : nullptr;
}

bool is_never_negative(const Value* x) {
  while (x->produced_by("MaxPool") != nullptr) x = x->producer()->input(0);
  const auto bounds = x->produced_by("Clip") != nullptr ? clip_bounds(*x->producer()) : std::nullopt;
  return x->produced_by("Relu") != nullptr || x->produced_by("Softmax") != nullptr || (bounds && bounds->first >= 0);
}

Value* through_8_bits(Builder& b, Value* x, double range, bool is_unsigned) {
  const bool starts_at_zero = is_unsigned && is_never_negative(x);
  Value* scale = b.constant(scales_for({range}, starts_at_zero ? 255 : kInt8Steps, x->dtype(), {}));
  Value* zero = is_unsigned ? b.scalar(DType::UInt8, starts_at_zero ? 0 : 128) : b.scalar(DType::Int8, 0);
  return b.op("DequantizeLinear", {b.op("QuantizeLinear", {x, scale, zero}), scale, zero});
}

/// For each node, the operands that go through 8 bits.
using Plan = std::vector<std::vector<Use>>;

Plan plan_of(const Graph& graph, const Ranges& ranges, const Int8Layers& layers, LayerCounts& counts) {
  // A sum or a pooling after a layer that stays in floats would gain nothing.
  Int8Layers with_ranges = layers;
  with_ranges.is_chosen = [&](const Node& layer) {
    return layers.is_chosen(layer) && measured(layer.input(0), ranges) != nullptr;
  };
  Plan plan;
  for (Node* node : graph.nodes()) {
    std::vector<Use> operands = operands_to_quantize(*node, is_layer(*node) ? layers : with_ranges);
    if (operands.empty()) continue;
    const bool is_measured = std::ranges::all_of(
        operands, [&](const Use& use) { return measured(use.user->input(use.index), ranges) != nullptr; });
    if (is_layer(*node)) ++(is_measured ? counts.quantized : counts.without_range);
    if (is_measured) plan.push_back(std::move(operands));
  }
  return plan;
}

struct RoundedWeights {
  Reals least_scales;
  Value* rounded = nullptr;
};
/// By the float weights and their channel axis.
using WeightsByUse = std::map<std::pair<const Value*, std::optional<int64_t>>, RoundedWeights>;

WeightsByUse with_room_for_biases(const Plan& plan, const Ranges& ranges) {
  WeightsByUse weights;
  for (const std::vector<Use>& operands : plan) {
    const Node& node = *operands[0].user;
    if (!is_layer(node) || !node.input(1)->constant) continue;
    const auto axis = channel_axis(node);
    Reals& least_scales = weights[{node.input(1), axis}].least_scales;
    least_scales.resize(axis ? node.input(1)->dim(*axis).value() : 1);
    make_room_for_bias(node, std::max(*measured(node.input(0), ranges) / 255, kLeastScale), least_scales);
  }
  return weights;
}

}  // namespace

Value* quantized_weights(Builder& b, const Value& weights, std::optional<int64_t> axis, double steps,
                         const Reals& least_scales) {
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
  for (auto [range, least] : std::views::zip(ranges, least_scales)) range = std::max(range, least * steps);
  const Ints shape = axis ? Ints{channels} : Ints();
  const Tensor scales = scales_for(ranges, steps, content.dtype(), shape);
  const auto fill = [sizes = scales.reals(), run, steps](char* result, auto operands, int64_t first, int64_t count) {
    Reals values(count);
    decode(operands[0].dtype(), operands[0].part(first, count).data(), values);
    for (int64_t i = first; double& x : values)
      x = std::clamp(std::nearbyint(x / sizes[i++ / run % std::ssize(sizes)]), -steps, steps);
    encode(values, DType::Int8, result);
  };
  Value* stored = b.constant(Tensor::computed_in_parts(DType::Int8, content.shape(), {&content, 1}, fill));
  stored->name = weights.name;
  Value* zeros = b.constant(Tensor::of_ints(DType::Int8, shape, Ints(channels, 0)));
  return b.op("DequantizeLinear", {stored, b.constant(scales), zeros},
              axis ? Attributes{{"axis", *axis}} : Attributes());
}

bool has_quantized_layers(const Graph& graph) {
  return std::ranges::any_of(graph.all_nodes(), [](const Node* node) {
    const Node* source = has_trait(*node, Trait::Product) ? node->required_input(0)->producer() : nullptr;
    return node->op.starts_with("QLinear") || (source != nullptr && source->op == "DequantizeLinear");
  });
}

Strings tensors_to_calibrate(Graph& graph, const Int8Layers& layers) {
  std::unordered_map<std::string, int> counts;
  for (const Value* input : graph.inputs()) ++counts[input->name];
  for (const Node* node : graph.nodes()) {
    for (const Value* y : node->outputs()) ++counts[y->name];
  }
  Strings names;
  std::unordered_map<const Value*, bool> seen;
  for (Node* node : graph.nodes()) {
    for (const auto [user, index] : operands_to_quantize(*node, layers)) {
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

LayerCounts quantize(Model& model, const Ranges& ranges, const ChannelMeans& means, const Int8Layers& layers) {
  LayerCounts counts;
  const Plan plan = plan_of(*model.graph, ranges, layers, counts);
  const bool is_engine = layers.form == IntegerForm::Engine;
  WeightsByUse weights = is_engine ? WeightsByUse() : with_room_for_biases(plan, ranges);
  std::unordered_map<const Value*, Value*> activations;
  for (const std::vector<Use>& operands : plan) {
    Node& node = *operands[0].user;
    Builder b = Builder::before(node, model.opset());
    if (is_layer(node) && node.input(1)->constant) {
      auto& [least_scales, stored] = weights[{node.input(1), channel_axis(node)}];
      const double steps = is_engine ? kInt8Steps : kUnsaturatedSteps;
      if (stored == nullptr) stored = quantized_weights(b, *node.input(1), channel_axis(node), steps, least_scales);
      if (const Reals* found = node.is("Conv") ? measured(node.input(0), means) : nullptr)
        correct_bias(b, node, *stored->producer(), *found);
      node.set_input(1, stored);
    }
    for (const Use& use : operands) {
      Value* x = node.input(use.index);
      Value*& rounded = activations[x];
      if (rounded == nullptr) rounded = through_8_bits(b, x, *measured(x, ranges), layers.form == IntegerForm::Runtime);
      node.set_input(use.index, rounded);
    }
  }
  for (const std::vector<Use>& operands : plan) {
    Node& node = *operands[0].user;
    if (!is_engine && has_trait(node, Trait::Product)) detach_bias(node, model.opset());
  }
  erase_dead_code(*model.graph);
  return counts;
}

}  // namespace netgraft
