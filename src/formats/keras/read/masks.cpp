#include "formats/keras/read/masks.hpp"

#include <algorithm>

#include "formats/keras/read/ops/call.hpp"
#include "formats/keras/read/ops/kept_masks.hpp"

namespace netgraft::keras {
namespace {

bool is_among(const Layer& layer, std::initializer_list<std::string_view> classes) {
  return std::ranges::contains(classes, layer.op);
}

bool is_recurrent(const Layer& layer) {
  return is_among(layer, {"LSTM", "GRU", "SimpleRNN", "RNN", "Bidirectional"}) || layer.op.starts_with("ConvLSTM");
}

bool is_merge(const Layer& layer) {
  return is_among(layer, {"Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"});
}

bool has_heads(const Layer& layer) { return is_among(layer, {"MultiHeadAttention", "GroupQueryAttention"}); }
bool is_plain_attention(const Layer& layer) { return is_among(layer, {"Attention", "AdditiveAttention"}); }

/// These return the very tensor that they are given.
bool returns_its_input(const Layer& layer, int version) {
  return layer.op.contains("Dropout") || is_among(layer, {"GaussianNoise", "ActivityRegularization"}) ||
         (version >= 3 && layer.op == "Identity") ||
         (version == 2 && layer.op.starts_with("Random") && layer.op != "RandomCrop") ||
         (layer.op == "Activation" && layer.option("activation") == "linear");
}

bool keeps_mask(const Layer& layer, int version) {
  return is_among(layer,
                  {"Activation", "BatchNormalization", "Dense", "ELU", "GroupNormalization", "LayerNormalization",
                   "LeakyReLU", "PReLU", "QDense", "ReLU", "Softmax", "ThresholdedReLU", "UnitNormalization"}) ||
         (version >= 3 && is_among(layer, {"Normalization", "Rescaling"}));
}

Flow masked(Value* value, Value* mask) { return {value, std::make_shared<Value*>(mask)}; }

/// Gives the three operands their names, whether they were passed by position or not.
void attach_head_masks(const Layer& layer, Arguments& arguments, int version) {
  const Strings roles{"query", "value", "key"};
  std::vector<Flow> flows;
  for (size_t i = 0; i < roles.size(); ++i) {
    const Flow positional = arguments.find(std::to_string(i));
    if (positional.value != nullptr) arguments.set(roles[i], positional);
    arguments.set(std::to_string(i), {});
    flows.push_back(arguments.find(roles[i]));
  }
  // Keras 3's MultiHeadAttention believes only the mask that the query carries, and then strips all three tensors.
  const bool strips = version >= 3 && layer.op == "MultiHeadAttention";
  for (size_t i = 0; i < roles.size(); ++i) {
    const std::string name = roles[i] + "_mask";
    if (arguments.find(name).value == nullptr || (strips && i == 0)) arguments.set(name, {*flows[i].mask});
  }
  for (const Flow& flow : flows) {
    if (strips) *flow.mask = nullptr;
  }
}

}  // namespace

bool takes_mask(const Layer& layer) {
  return is_recurrent(layer) || is_plain_attention(layer) ||
         is_among(layer, {"BatchNormalization", "GlobalAveragePooling1D", "GroupNormalization", "Softmax"});
}

void attach_masks(const Layer& layer, Arguments& arguments, int version) {
  if (has_heads(layer)) return attach_head_masks(layer, arguments, version);
  const std::vector<Flow> inputs = arguments.items("0");
  if (inputs.empty() || !arguments.items("mask").empty()) return;
  // Keras 3 passes the mask only to a call with one argument of tensors. The output still carries it.
  if (version >= 3 && !arguments.items("initial_state").empty()) return;
  if (is_merge(layer) || is_plain_attention(layer)) {
    for (size_t i = 0; i < inputs.size(); ++i) arguments.set(item_name("mask", i), {*inputs[i].mask});
  } else if (is_recurrent(layer) || is_among(layer, {"GlobalAveragePooling1D", "Softmax"}) ||
             (version == 2 && layer.op == "GroupNormalization") ||
             (arguments.phase == Phase::Training && layer.op == "BatchNormalization")) {
    arguments.set("mask", {*inputs[0].mask});
  }
}

Flow first_result(const Layer& layer, const Arguments& arguments, Node& node, int version) {
  Value* result = node.output();
  const Flow input = arguments.find("0");
  const size_t masks = arguments.items("mask").size();
  // Keras 3 takes a missing mask to hide nothing, and the union of that with others hides nothing either.
  const bool merges_masks = is_merge(layer) && masks > 0 &&
                            (version == 2 || layer.op == "Concatenate" || masks == arguments.items("0").size());
  if (merges_masks || layer.op == "Masking" || (layer.op == "Embedding" && layer.option("mask_zero") == true)) {
    Value* mask = node.add_output();
    mask->name = node.name + ":mask";
    return masked(result, mask);
  }
  if (has_heads(layer)) {
    Value* carried = *arguments.find("query").mask;
    return masked(result, layer.op == "MultiHeadAttention" ? arguments.find("query_mask").value : carried);
  }
  if (is_plain_attention(layer)) return masked(result, arguments.find("mask.0").value);
  Value* given = arguments.find("mask").value;
  if (given == nullptr) given = *input.mask;
  if (is_recurrent(layer)) {
    return masked(result, member(layer.unwrapped_config(), "return_sequences") == true ? given : nullptr);
  }
  if (returns_its_input(layer, version)) return {result, input.mask};
  if (!keeps_mask(layer, version)) return {result};
  return masked(result, given);
}

bool may_return_its_input(const Layer& layer) {
  return is_among(layer, {"ops.Cast", "ops.ConvertToTensor", "ops.ExpandDims", "ops.Moveaxis", "ops.Swapaxes",
                          "tf.add_n", "tf.cast", "tf.convert_to_tensor"});
}

Flow with_mask_if_unchanged(Graph& graph, const Flow& input, Value* result, int version) {
  if (*input.mask == nullptr) return {result};
  // A node of its own, so that the mask isn't needed unless a later layer reads it.
  Arguments arguments;
  arguments.set("0", {*input.mask});
  arguments.set(kMaskedTensor, input);
  arguments.set(kMaskedResult, {result});
  return masked(result, arguments.add_node(graph, "Identity", result->name + ":mask", version).output());
}

}  // namespace netgraft::keras
