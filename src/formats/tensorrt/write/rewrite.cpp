#include "formats/tensorrt/write/rewrite.hpp"

#include <algorithm>
#include <unordered_set>

#include "analysis/infer.hpp"
#include "analysis/kernels/kernels.hpp"
#include "builder/calls.hpp"
#include "formats/tensorrt/write/differences.hpp"
#include "formats/tensorrt/write/narrow_integers.hpp"
#include "formats/tensorrt/write/preflight.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "passes/opset.hpp"
#include "passes/rewriter.hpp"
#include "support/log.hpp"

namespace netgraft::tensorrt {
namespace {

constexpr MappingRules kMappingRules{.title = "TensorRT", .widest_float = DType::Float32, .most_unrolled_steps = 1};

bool drop_unread_results(Node& node) {
  const size_t count = node.output_count();
  while (node.regions().empty() && node.output_count() > 1 && !node.output(node.output_count() - 1)->is_used() &&
         is_among(node.op, "Attention BatchNormalization Dropout LayerNormalization MaxPool"))
    node.erase_output(node.output_count() - 1);
  return node.output_count() != count;
}

/// The operator is there, and an older definition of it lacks what is refused.
bool spell_older_form(Node& node, const Release& release) {
  constexpr auto kOpsets = std::to_array<std::pair<std::string_view, int>>(
      {{"AveragePool LpPool MaxPool", 10}, {"BatchNormalization", 15}, {"Pad", 18}, {"Pow", 12}});
  for (const auto& [ops, opset] : kOpsets) {
    if (!is_among(node.op, ops)) continue;
    spell_as_before(node, opset);
    return node.is_erased() || objection_to(node, release).empty();
  }
  return false;
}

/// Two more rows of zeros, so that the batch is never 1.
void pad_batch(Node& gru) {
  Builder b = Builder::before(gru, kLoweringOpset);
  Values inputs = gru.inputs();
  inputs[0] = b.pad(inputs[0], {0, 0, 0, 0, 2, 0});
  if (gru.input(4) != nullptr) inputs[4] = b.pad(inputs[4], {0, 2}, "constant", b.scalar_like(inputs[4], 1));
  if (gru.input(5) != nullptr) inputs[5] = b.pad(inputs[5], {0, 0, 0, 0, 2, 0});
  Values results = b.op_n(gru.op, inputs, gru.output_count(), gru.attributes);
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.slice(results[i], i == 0 ? 2 : 1, 0, -2);
  replace_outputs(gru, results);
}

void work_on_one_row(Node& node) {
  Builder b = Builder::before(node, kLoweringOpset);
  Attributes attributes = node.attributes;
  attributes.set({"axis", 1});
  replace_outputs(node, {b.squeeze(b.op(node.op, {b.unsqueeze(node.input(0), {0})}, attributes), {0})});
}

/// The weights take only one number of channels, which a Reshape states.
void fix_channels(Node& conv) {
  const Value* weights = conv.input(1);
  const Dim channels = conv.op == "Conv" ? weights->dim(1) * conv.attributes.integer("group", 1) : weights->dim(0);
  require(channels.is_constant(), "the number of its channels must be fixed");
  Builder b = Builder::before(conv, kLoweringOpset);
  Ints shape(conv.input(0)->rank(), 0);
  shape[1] = channels.constant().value_or(0);
  replace_outputs(conv, {b.op(conv.op, {b.op("Reshape", {conv.input(0), b.ints(shape)}), conv.input(1), conv.input(2)},
                              conv.attributes)});
}

class ParserDialect final : public Dialect {
 public:
  explicit ParserDialect(const Release& release) : release_(release) {}

  /// A plugin may yet take a custom node.
  bool accepts(const Node& node) const override {
    if (!node.is_standard()) return true;
    if (difference_in(node, release_) != nullptr) return false;
    // Those are for widen_narrow_integers().
    const std::string objection = objection_to(node, release_);
    return objection.empty() || objection == objection_to_integers(node);
  }

  bool rewrite(Node& node) const override {
    node.origin = node.as_origin();
    if (const Difference* difference = difference_in(node, release_)) {
      require(difference->rewrite != nullptr, "{}", difference->reason);
      difference->rewrite(node);
      return true;
    }
    if (drop_unread_results(node) || spell_older_form(node, release_)) return true;
    require(node.op != "Resize" || node.input(2) == nullptr || node.input(2)->constant, "its scales must be constant");
    if (is_among(node.op, "ArgMax ArgMin") && node.input(0)->rank() == 1) {
      work_on_one_row(node);
      return true;
    }
    if (is_among(node.op, "Conv ConvTranspose") && !node.input(0)->dim(1).is_constant()) {
      fix_channels(node);
      return true;
    }
    const bool is_one_step = is_among(node.op, "GRU LSTM RNN") && node.input(0)->dim(0) == 1;
    if (node.op == "GRU" && !is_one_step && objection_to(node, release_) == kStallsBuilder) {
      pad_batch(node);
      return true;
    }
    if (!is_one_step && !is_among(node.op, kSpelled)) return false;
    require(node.op != "Compress" || !release_.is_rtx() || node.input(1)->constant, "its mask must be constant");
    Mapping c(node, kMappingRules);
    replace_outputs(node, spelled(c).values);
    return true;
  }

 private:
  static constexpr std::string_view kSpelled =
      "Compress ConvInteger DFT GroupNormalization Hardmax InstanceNormalization LayerNormalization MatMulInteger "
      "QLinearConv QLinearMatMul STFT";

  Release release_;
};

Model rewritten(const Model& original, const Release& release) {
  Model model = copy_model(original);
  move_to_opset(model, kLoweringOpset);
  if (expand_runtime_quantization(*model.graph)) infer_model(model);
  // What the first round leaves may have constant operands by the second.
  for (int round = 0; round < 2; ++round) {
    for (const Refusal& left : legalize(*model.graph, ParserDialect(release)))
      log::verbose("{} stays as it is: {}", left.place, left.reason);
    widen_narrow_integers(*model.graph, kMappingRules);
    // Only folding, as fusions would bring back what was just spelled out.
    apply_rewrites(*model.graph, kLoweringOpset, {});
  }
  move_to_lowest_opset(model, std::max(original.opset(), 13));
  return model;
}

/// A strongly typed network computes it in the type of its operand, where the sum of squares may overflow. See
/// kSTRONGLY_TYPED in include/NvInfer.h of 10.3.
void normalize_in_float32(Node& node, int opset) {
  if (node.input(0)->dtype() != DType::Float16 || node.output_count() > 1) return;
  Builder b = Builder::before(node, opset);
  Values inputs = node.inputs();
  for (Value*& x : inputs) x = x != nullptr ? b.cast(x, DType::Float32) : nullptr;
  replace_outputs(node, {b.cast(b.op(node.op, inputs, node.attributes), node.output()->dtype())});
}

/// Before 10.0 a constant holds real numbers, so weights are quantised in the network. See addConstant() in
/// include/NvInfer.h of 8.6.
void quantize_weights_in_network(Node& dequantize, int opset) {
  const Value* codes = dequantize.input(0);
  if (!codes->constant || codes->dtype() != DType::Int8) return;
  Builder b = Builder::before(dequantize, opset);
  Value* scale = dequantize.input(1);
  Value* zero = b.constant(broadcast_to(Tensor::scalar(DType::Int8, 0), scale->constant.value().shape()));
  const int64_t axis = dequantize.attributes.integer("axis", 1);
  Value* steps = product(scale->shape()) == 1
                     ? as_scalar(b, scale)
                     : b.unsqueeze(scale, axis_range(1, codes->rank() - normalize_axis(axis, codes->rank())));
  Value* reals = b.mul(b.constant(converted(*codes->constant, scale->dtype())), steps);
  // Through begin(), it isn't folded again.
  Value* quantized = b.begin("QuantizeLinear", {reals, scale, zero}, 1, dequantize.attributes)->output();
  quantized->type = codes->type;
  dequantize.set_input(0, quantized);
}

/// Where onnxOpImporters.cpp of onnx-tensorrt 10.1 has other defaults than ONNX.
void state_defaults(Node& node, int opset) {
  Attributes& attributes = node.attributes;
  if (node.is("RoiAlign") && !attributes.has("sampling_ratio")) attributes.set({"sampling_ratio", 0});
  if (node.is("Trilu") && !attributes.has("upper")) attributes.set({"upper", 1});
  // RTX 1.7.1 takes a step for each axis of the tensor.
  if (node.is("Slice") && opset >= 10 && node.input(3) != nullptr && node.input(4) == nullptr) {
    const Value* starts = node.input(1);
    if (const auto shape = starts->type.fixed_shape())
      node.set_input(4, node.graph().add_constant(broadcast_to(Tensor::scalar(starts->dtype(), 1), *shape)));
  }
  const bool is_quantization = node.is("QuantizeLinear") || node.is("DequantizeLinear");
  if (is_quantization && opset >= 13 && node.input(1)->has_rank() && node.input(1)->rank() > 0 &&
      !attributes.has("axis"))
    attributes.set({"axis", 1});
  // It takes any reduction for one that it lacks.
  if (node.is("ScatterND") && attributes.text("reduction", "none") == "none") attributes.erase("reduction");
}

/// The parser gives a body its condition and its number only if the loop has operands for them.
void state_loop_limits(Node& loop, int opset) {
  Builder b = Builder::before(loop, opset);
  const Values& arguments = loop.region("body").inputs();
  const bool has_count = loop.input(0) != nullptr && !(constant_scalar(loop.input(0)) >= INT32_MAX);
  if (!has_count && arguments.at(0)->is_used()) loop.set_input(0, b.integer(INT32_MAX - 1));
  if (loop.input(1) == nullptr) arguments.at(1)->replace_uses_with(b.scalar(DType::Bool, 1));
}

/// For a sequence of length 0, ONNX Runtime gives zeros, and the parser the initial state.
void clear_states_of_empty_sequences(Node& layer, int opset) {
  Value* lengths = layer.input(4);
  if (lengths == nullptr || (lengths->constant && !std::ranges::contains(lengths->constant->ints(), 0))) return;
  Builder b(layer.graph(), opset, layer.next());
  for (size_t i = 1; i < layer.output_count(); ++i) {
    Value* state = layer.output(i);
    if (layer.input(4 + i) == nullptr || !state->is_used()) continue;
    const std::vector<Use> uses(state->uses().begin(), state->uses().end());
    Value* has_steps = b.unsqueeze(compare(b, "Greater", lengths, 0), {1});
    Value* cleared = b.where(has_steps, state, b.scalar_like(state, 0));
    std::swap(cleared->name, state->name);
    for (const Use& use : uses) use.user->set_input(use.index, cleared);
  }
}

/// The parser only warns of a later opset, so a model that needs one keeps it.
void move_to_known_opset(Model& model, const Release& release) {
  const auto is_bfloat16 = [](const Node* node) {
    return std::ranges::contains(node->outputs(), DType::BFloat16, &Value::dtype);
  };
  if (model.opset() <= release.newest_opset() || std::ranges::any_of(model.graph->all_nodes(), is_bfloat16)) return;
  move_to_lowest_opset(model, release.newest_opset());
}

}  // namespace

Refusals rewrite_for_parser(Model& model, const Release& release) {
  constexpr int kOldestOpset = 9;
  if (model.opset() < kOldestOpset && model.opset() > 0) move_to_lowest_opset(model, kOldestOpset);
  // A function's body has no types, which the rules need.
  if (!model.functions.empty()) inline_calls(model, [](const Node&) { return true; });
  Refusals refusals = refusals_of(model, release);
  if (refusals.empty()) return refusals;
  try {
    Model other = rewritten(model, release);
    const Refusals left = refusals_of(other, release);
    if (left.size() > refusals.size()) return refusals;
    model = std::move(other);
    std::unordered_set<std::string> places;
    for (const Refusal& refusal : left) places.insert(refusal.place);
    std::erase_if(refusals, [&](const Refusal& refusal) { return places.contains(refusal.place); });
    for (Refusal& refusal : refusals) refusal.is_rewritten = true;
    refusals.insert(refusals.end(), left.begin(), left.end());
  } catch (const Error& error) {
    log::verbose("Nothing is rewritten for TensorRT: {}", error.what());
  }
  return refusals;
}

void finish_for_parser(Model& model, const Release& release) {
  move_to_known_opset(model, release);
  const bool is_strongly_typed = release.parser() >= Version{10, 0};
  Refusals differences = renamed_inputs(*model.graph);
  for (Node* node : model.graph->all_nodes()) {
    if (!node->is_standard()) continue;
    if (const Difference* difference = difference_in(*node, release))
      differences.push_back({node->describe(), std::string(difference->reason)});
    state_defaults(*node, model.opset());
    if (is_among(node->op, "GRU LSTM RNN")) clear_states_of_empty_sequences(*node, model.opset());
    if (node->op == "Loop") state_loop_limits(*node, model.opset());
    if (node->op == "DequantizeLinear" && !is_strongly_typed) quantize_weights_in_network(*node, model.opset());
    if (is_among(node->op, "GroupNormalization LayerNormalization RMSNormalization"))
      normalize_in_float32(*node, model.opset());
  }
  require_none(differences, release.title());
  erase_dead_code(*model.graph);
}

}  // namespace netgraft::tensorrt
