// Operators that stand for a whole subgraph. The common ones are spelled out here, because ONNX's own bodies are long.
#include <array>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/attention.hpp"
#include "builder/calls.hpp"
#include "ir/edit.hpp"
#include "onnx/definitions.hpp"
#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

void by_definition(Node& node, Crossing& b) {
  const Function function = defining_function(node, b.version());
  // The body is bound in a graph of its own and then built again here, so that it is typed and folded on the way.
  Graph scratch;
  ValueMap map{{nullptr, nullptr}};
  Values arguments;
  for (Value* input : node.inputs())
    map[arguments.emplace_back(input != nullptr ? scratch.add_input("", {}) : nullptr)] = input;
  const auto mapped = [&](Values values) {
    for (Value*& value : values) value = map.at(value);
    return values;
  };
  const Values results = expand_function(function, arguments, node.attributes, scratch, nullptr);
  Builder body = b.speaking(function.opsets.version());
  for (const Node* step : scratch.nodes()) {
    require(step->regions().empty(), "its definition has control flow");
    Values inputs = mapped(step->inputs());
    Values outputs = inputs;
    if (step->op == "CastLike") {
      outputs = {body.cast(inputs.at(0), known_dtype(inputs.at(1)))};
    } else if (step->op != "Identity") {
      outputs = body.op_n(step->op, inputs, step->output_count(), step->attributes);
    }
    for (const Value* output : step->outputs()) map[output] = outputs.at(output->index());
  }
  b.replace(mapped(results));
}

/// As [batch, heads, length, size].
Value* with_heads(Builder& b, const Node& node, size_t index) {
  Value* x = node.required_input(index);
  if (x->rank() == 4) return x;
  require(x->rank() == 3, "its operands must have three or four axes");
  const int64_t heads = node.attributes.integer(index == 0 ? "q_num_heads" : "kv_num_heads");
  require(heads > 0, "it must have at least one head");
  const int64_t size = floor_div(x->dim(2), heads).constant().value_or(-1);
  return b.transpose(b.reshape(x, Ints{0, 0, heads, size}), {0, 2, 1, 3});
}

Dim key_length(const Node& node) {
  return node.required_input(1)->dim(-2) + (node.input(4) != nullptr ? node.input(4)->dim(-2) : 0);
}

Value* key_length(Builder& b, const Node& node) {
  Value* fresh = b.sizes_of(node.required_input(1), {-2});
  return node.input(4) != nullptr ? b.add(fresh, b.sizes_of(node.input(4), {-2})) : fresh;
}

Value* masked(Builder& b, const Node& node, Value* scores) {
  Value* hidden = number(b, scores, -HUGE_VAL);
  if (Value* mask = node.input(3)) {
    scores =
        known_dtype(mask) == DType::Bool ? b.where(mask, scores, hidden) : b.add(scores, b.cast(mask, scores->dtype()));
  }
  if (!node.attributes.flag("is_causal") && node.input(6) == nullptr) return scores;
  Value* columns = positions(b, key_length(b, node));
  if (node.attributes.flag("is_causal")) {
    Value* rows = b.unsqueeze(positions(b, size_of(b, node.input(0), -2)), {1});
    if (node.input(4) != nullptr) rows = b.add(rows, size_of(b, node.input(4), -2));
    scores = b.where(b.op("Less", {rows, columns}), hidden, scores);
  }
  if (node.input(6) == nullptr) return scores;
  return b.where(b.op("Less", {columns, aligned(b, node.input(6), 0, 4)}), scores, hidden);
}

void attention(Node& node, Crossing& b) {
  Value* query = with_heads(b, node, 0);
  Value* keys = with_heads(b, node, 1);
  Value* values = with_heads(b, node, 2);
  if (node.input(4) != nullptr) keys = b.concat({node.input(4), keys}, 2);
  if (node.input(5) != nullptr) values = b.concat({node.input(5), values}, 2);

  AttentionInputs inputs{.queries = query, .keys = keys, .values = b.cast(values, query->dtype()), .is_grouped = true};
  if (node.attributes.has("scale")) inputs.scale = node.attributes.real("scale");
  // The stages that qk_matmul_output_mode chooses from.
  Values stages;
  const auto weigh = [&](Value* scores) {
    stages = {scores, scores};
    if (const double softcap = node.attributes.real("softcap", 0); softcap != 0) {
      Value* cap = number(b, query, softcap);
      stages.back() = b.mul(b.op("Tanh", {b.div(scores, cap)}), cap);
    }
    stages.push_back(masked(b, node, stages.back()));
    Value* logits = b.cast(stages.back(), node.attributes.dtype("softmax_precision", query->dtype()));
    return stages.emplace_back(b.cast(b.op("Softmax", {logits}), query->dtype()));
  };
  Value* y = attend(b, inputs, weigh).result;
  if (node.input(0)->rank() == 3) {
    y = b.reshape(b.transpose(y, {0, 2, 1, 3}), Ints{0, 0, (y->dim(1) * y->dim(3)).constant().value_or(-1)});
  }
  const int64_t stage = node.attributes.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "there is no qk_matmul_output_mode {}", stage);
  b.replace({y, keys, values, stages[stage]});
}

bool has_full_mask(const Node& node) {
  const Value* mask = node.input(3);
  return mask == nullptr || (mask->rank() > 0 && mask->dim(-1) == key_length(node));
}

/// From opset 24 on a short mask hides the remaining keys. Before, it could only have length 1, and broadcast.
void attention_with_padded_mask(Node& node, Crossing& b) {
  if (!has_full_mask(node)) {
    Value* mask = node.input(3);
    Value* missing = b.sub(key_length(b, node), b.sizes_of(mask, {-1}));
    Value* pads = b.concat({b.ints(Ints((2 * mask->rank()) - 1, 0)), missing}, 0);
    require(is_float(mask->dtype()) || mask->dtype() == DType::Bool, "a short mask can't be {}", mask->dtype());
    node.set_input(3, b.op("Pad", {mask, pads, is_float(mask->dtype()) ? number(b, mask, -HUGE_VAL) : nullptr}));
  }
  if (node.input(6) != nullptr) {
    attention(node, b);
  } else {
    keep_inputs(node, 6);
  }
}

void attention_with_broadcast_mask(Node& node, Crossing& b) {
  if (!has_full_mask(node)) node.set_input(3, b.op("Expand", {node.input(3), key_length(b, node)}));
}

void affine_grid(Node& node, Crossing& b) {
  Value* theta = node.required_input(0);
  Value* sizes = node.required_input(1);
  const int64_t axes = (sizes->has_rank() && sizes->dim(0).is_constant() ? sizes->dim(0) - 2 : theta->dim(1)).value();
  require(axes == 2 || axes == 3, "its grid must have two or three axes");
  Value* spread = b.unsqueeze(theta, axis_range(1, axes + 1));
  const auto column = [&](int64_t index) { return take(b, spread, b.integer(index), -1); };
  Value* grid = column(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    Value* size = take(b, sizes, b.integer(axis + 2));
    Value* last = b.sub(size, b.integer(1));
    Value* centred = b.cast(b.sub(b.mul(positions(b, size), b.integer(2)), last), working_dtype(theta));
    Value* span = node.attributes.flag("align_corners") ? b.op("Max", {last, b.integer(1)}) : size;
    Value* coordinates = b.cast(b.div(centred, b.cast(span, centred->dtype())), theta->dtype());
    // The matrix lists the last axis first.
    grid = b.op("Add", {grid, b.op("Mul", {aligned(b, coordinates, axis + 1, axes + 2), column(axes - 1 - axis)})});
  }
  b.replace(grid);
}

/// ONNX's own definition divides by zero for a tensor of zeros, to which runtimes give the scale 1.
void dynamic_quantization(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  const auto extreme = [&](const char* op, const char* reduction) {
    return b.op(op, {b.op(reduction, {x}, {{"keepdims", 0}}), b.real(0)});
  };
  Value* lowest = extreme("Min", "ReduceMin");
  Value* range = b.sub(extreme("Max", "ReduceMax"), lowest);
  Value* is_spread = compare(b, "Greater", range, 0);
  Value* scale = b.where(is_spread, b.div(range, b.real(255)), b.real(1));
  Value* zero = b.cast(b.op("Round", {clipped(b, b.div(b.op("Neg", {lowest}), scale), 0, 255)}), DType::UInt8);
  b.replace({b.op("QuantizeLinear", {x, scale, zero}), scale, zero});
}

}  // namespace

std::span<const Step> composite_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      // MeanVarianceNormalization had other attributes while it was experimental.
      introduced(9, "MeanVarianceNormalization Shrink", by_definition),
      introduced(11, "DynamicQuantizeLinear", dynamic_quantization),
      introduced(12, "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", by_definition),
      // Its text gives 1 with probability p, and its body with 1 - p, so either form would change it for some runtime.
      introduced(15, "Bernoulli"),
      introduced(17, "BlackmanWindow HammingWindow HannWindow", by_definition),
      introduced(18, "CenterCropPad", by_definition),
      introduced(20, "AffineGrid", affine_grid),
      introduced(23, "Attention", attention),
      introduced(23, "RotaryEmbedding", by_definition),
      {24, "Attention", attention_with_padded_mask, attention_with_broadcast_mask},
      introduced(27, "CausalConvWithState", by_definition),
      introduced(27, "LinearAttention"),
  });
  return kSteps;
}

}  // namespace netgraft::opset
