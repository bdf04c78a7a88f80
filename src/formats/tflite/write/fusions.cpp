#include "formats/tflite/write/fusions.hpp"

#include <map>
#include <set>

#include "formats/tflite/scales.hpp"
#include "ir/edit.hpp"

namespace netgraft::tflite {
namespace {

/// The producer, if only this use keeps it.
Node* only_for(const Node& user, const Value* x) {
  return x->has_one_use() && x->producer() != nullptr && &x->producer()->graph() == &user.graph() ? x->producer()
                                                                                                  : nullptr;
}

bool fuse_activation(Node& node) {
  static const std::map<std::string_view, int> codes{{"RELU", 1}, {"RELU_N1_TO_1", 2}, {"RELU6", 3}};
  static const std::set<std::string_view> takers{"ADD", "CONV_2D",         "CONV_3D", "DEPTHWISE_CONV_2D",
                                                 "DIV", "FULLY_CONNECTED", "MUL",     "SUB"};
  if (!codes.contains(node.op) ||
      noted_scales(node.attributes, input_place(0)) != noted_scales(node.attributes, output_place(0)))
    return false;
  Node* taker = only_for(node, node.input(0));
  while (taker != nullptr && (taker->op == "RESHAPE" || taker->op == "TRANSPOSE"))
    taker = only_for(*taker, taker->input(0));
  if (taker == nullptr || !takers.contains(taker->op) || taker->attributes.has("activation")) return false;
  taker->attributes.set({"activation", codes.at(node.op)});
  node.input(0)->name = node.output()->name;
  node.output()->replace_uses_with(node.input(0));
  return true;
}

bool fuse_bias(Node& node) {
  if (node.op != "ADD" || node.output()->dtype() != DType::Float32) return false;
  for (const size_t side : {0, 1}) {
    Node* layer = only_for(node, node.input(side));
    Value* bias = node.input(1 - side);
    const bool is_stored = bias->constant || (bias->producer() != nullptr && bias->producer()->op == "DEQUANTIZE" &&
                                              bias->producer()->input(0)->constant);
    if (layer == nullptr || layer->op != "FULLY_CONNECTED" || layer->input(2) != nullptr ||
        layer->attributes.has("activation"))
      continue;
    if (!is_stored || bias->shape() != Shape{layer->output()->dim(-1)}) continue;
    node.graph().move_node(*layer, &node);
    layer->set_input(2, bias);
    layer->output()->name = node.output()->name;
    node.output()->replace_uses_with(layer->output());
    return true;
  }
  return false;
}

bool merge_reshapes(Node& node) {
  if (node.op != "RESHAPE") return false;
  const Node* first = node.input(0)->producer();
  if (first != nullptr && first->op == "RESHAPE" && first->attributes == node.attributes)
    node.set_input(0, first->input(0));
  if (node.input(0)->shape() != node.output()->shape()) return false;
  node.output()->replace_uses_with(node.input(0));
  return true;
}

/// Through a type that holds every value.
bool merge_casts(Node& node) {
  const Node* first = node.op == "CAST" ? node.input(0)->producer() : nullptr;
  if (first == nullptr || first->op != "CAST") return false;
  const DType from = first->input(0)->dtype();
  const DType through = first->output()->dtype();
  const bool widens = from == DType::Bool || (is_float(from) == is_float(through) &&
                                              bit_width(from) < bit_width(through) && !is_unsigned(through));
  if (!widens) return false;
  node.set_input(0, first->input(0));
  if (from != node.output()->dtype()) return false;
  node.output()->replace_uses_with(node.input(0));
  return true;
}

/// Mappers that meet the same operand do the same to it.
void merge_repeats(Graph& graph) {
  constexpr size_t kMostSiblings = 16;
  const auto are_alike = [](const Value* a, const Value* b) {
    return a == b || (a != nullptr && b != nullptr && a->constant && a->constant == b->constant);
  };
  std::unordered_map<const Value*, std::vector<Node*>> readers;
  for (Node* node : graph.nodes()) {
    if (node->output_count() != 1 || !node->regions().empty() || node->op.starts_with("RANDOM")) continue;
    std::vector<Node*>& siblings = readers[node->input(0)];
    const auto twin = std::ranges::find_if(siblings, [&](const Node* other) {
      return other->op == node->op && other->attributes == node->attributes &&
             other->output()->dtype() == node->output()->dtype() &&
             std::ranges::equal(other->inputs(), node->inputs(), are_alike);
    });
    if (twin != siblings.end()) {
      node->output()->replace_uses_with((*twin)->output());
    } else if (siblings.size() < kMostSiblings) {
      siblings.push_back(node);
    }
  }
}

}  // namespace

void fuse_operators(Graph& graph) {
  for (const auto fuse : {merge_reshapes, merge_casts, fuse_bias, fuse_activation}) {
    erase_dead_code(graph);
    for (Node* node : graph.all_nodes()) {
      if (fuse(*node)) node->graph().erase(*node);
    }
  }
  for (Graph* inner : graph.all_graphs()) merge_repeats(*inner);
  erase_dead_code(graph);
}

}  // namespace netgraft::tflite
