#include "formats/paddle/write/python_layers.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace netgraft::paddle {
namespace {

bool is_own_weight(const Value* value) {
  return value != nullptr && value->constant && value->has_one_use() && value->dtype() == DType::Float32 &&
         value->constant->count() > 0;
}

/// Takes in the addition that follows, if that adds one number for each place along `axis`.
std::string with_bias(Layer& layer, const Node& node, int64_t axis) {
  const Value* y = node.output();
  const Node* next = y->has_one_use() ? y->uses()[0].user : nullptr;
  const Value* bias = next != nullptr && next->op == "add" && &next->graph() == &node.graph()
                          ? next->input(1 - y->uses()[0].index)
                          : nullptr;
  const int64_t from_end = y->rank() - normalize_axis(axis, y->rank());
  if (!is_own_weight(bias) || bias->rank() > y->rank() || bias->rank() < from_end ||
      bias->dim(-from_end) != y->dim(axis) || bias->constant->count() != y->dim(axis)) {
    return ", bias_attr=False)";
  }
  layer.weights.push_back({"bias", bias, {bias->constant->count()}});
  layer.bias_addition = next;
  return ")";
}

}  // namespace

std::optional<Layer> layer_for(const Node& node) {
  Layer layer;
  const auto takes = [&](std::initializer_list<const char*> keys, size_t first = 1) {
    for (const char* key : keys) {
      const Value* value = node.input(first++);
      if (!is_own_weight(value)) return false;
      layer.weights.push_back({key, value, value->constant->shape()});
    }
    return true;
  };
  const auto size = [&](size_t axis) { return layer.weights[0].shape[axis]; };
  const Attributes& attributes = node.attributes;
  if (node.op.contains("conv") && takes({"weight"})) {
    const bool is_transposed = node.op.ends_with("transpose");
    const Ints channels{size(0), size(1) * attributes.integer("groups")};
    layer.constructor = fmt::format(
        "nn.Conv{}D{}({}, {}, {{kernel}}, stride={{strides}}, padding={{python_padding}}, dilation={{dilations}}, "
        "groups={{groups}}",
        node.output()->rank() - 2, is_transposed ? "Transpose" : "", channels[is_transposed ? 0 : 1],
        channels[is_transposed ? 1 : 0]);
    layer.constructor += with_bias(layer, node, 1);
  } else if (node.op == "matmul" && !attributes.flag("transpose_x") && !attributes.flag("transpose_y") &&
             node.input(0)->rank() > 1 && node.input(1)->rank() == 2 && takes({"weight"})) {
    layer.constructor = fmt::format("nn.Linear({}, {}", size(0), size(1));
    layer.constructor += with_bias(layer, node, -1);
  } else if (node.op == "layer_norm" && (node.input(2) != nullptr ? takes({"weight", "bias"}) : takes({"weight"}))) {
    layer.constructor = fmt::format("nn.LayerNorm({{normalized_shape}}, epsilon={{epsilon}}{})",
                                    node.input(2) != nullptr ? "" : ", bias_attr=False");
  } else if (node.op == "batch_norm" && takes({"_mean", "_variance", "weight", "bias"})) {
    layer.constructor = fmt::format("nn.BatchNorm{}D({}, epsilon={{epsilon}})",
                                    std::max<int64_t>(node.output()->rank() - 2, 1), size(0));
  } else if (node.op == "embedding" && takes({"weight"})) {
    layer.constructor = fmt::format("nn.Embedding({}, {})", size(0), size(1));
  } else if (node.op == "prelu" && takes({"_weight"})) {
    layer.constructor = fmt::format("nn.PReLU({})", size(0));
  } else if (node.op == "lstm" || node.op == "rnn") {
    const std::string& mode = attributes.text("mode");
    // Its weights are always its own. The layer has each of them under two keys.
    for (const auto& keys :
         {std::to_array({"weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"}),
          std::to_array({"0.cell.weight_ih", "0.cell.weight_hh", "0.cell.bias_ih", "0.cell.bias_hh"})}) {
      for (size_t i = 0; i < keys.size(); ++i) {
        const Value* value = node.input(node.inputs().size() - keys.size() + i);
        layer.weights.push_back({keys[i], value, value->constant->shape()});
      }
    }
    layer.constructor =
        fmt::format("nn.{}({{input_size}}, {{hidden_size}}, time_major=True{})",
                    mode.starts_with("RNN") ? "SimpleRNN" : mode, mode == "RNN_RELU" ? ", activation=\"relu\"" : "");
  } else {
    return std::nullopt;
  }
  return layer;
}

}  // namespace netgraft::paddle
