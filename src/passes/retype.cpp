#include "passes/retype.hpp"

#include <algorithm>

#include "builder/builder.hpp"
#include "ir/edit.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

/// Without a detour through the type that `x` was just cast to.
Value* cast_directly(Builder& b, Value* x, DType dtype) {
  const Node* cast = x->produced_by("Cast");
  const bool was_widened = cast != nullptr && casts_losslessly(cast->input(0)->dtype(), x->dtype());
  return b.cast(was_widened ? cast->input(0) : x, dtype);
}

/// Gives the value another type, and its users what they had.
void retype(Value& value, DType dtype, Builder after) {
  const DType old = std::exchange(value.type.dtype, dtype);
  const std::vector<Use> uses(value.uses().begin(), value.uses().end());
  Value* as_before = after.cast(&value, old);
  for (const auto [user, index] : uses) {
    if (user->is("Cast") && user->output()->dtype() == dtype && casts_losslessly(dtype, old))
      user->output()->replace_uses_with(&value);
    user->set_input(index, as_before);
  }
}

}  // namespace

bool is_named(const Node& node, const std::string& name) {
  return node.name == name || (node.origin && node.origin->name == name) ||
         std::ranges::contains(node.outputs(), name, &Value::name);
}

void require_node(const Model& model, const std::string& name) {
  require(std::ranges::any_of(model.graph->all_nodes(), [&](const Node* node) { return is_named(*node, name); }),
          "there is no node '{}'; it may have been fused with another, as `inspect --show layers` tells of a plain "
          "conversion",
          name);
}

void retype_nodes(Model& model, const std::string& name, DType dtype) {
  std::vector<Node*> nodes = model.graph->all_nodes();
  std::erase_if(nodes, [&](const Node* node) { return !is_named(*node, name); });
  for (Node* node : nodes) {
    const Value* first = node->input(node->is("Where") ? 1 : 0);
    if (first == nullptr || !is_float(first->dtype()) || first->dtype() == dtype || node->is("Cast")) continue;
    require(node->regions().empty() && accepts(node->op, model.opset(), node->is("Where") ? 1 : 0, dtype),
            "{} can't compute in {} at opset {}", node->describe(), dtype, model.opset());
    const DType old = first->dtype();
    Builder b(node->graph(), model.opset(), node);
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      Value* x = node->input(i);
      if (x != nullptr && x->dtype() == old && accepts(node->op, model.opset(), i, dtype))
        node->set_input(i, cast_directly(b, x, dtype));
    }
    for (Value* y : node->outputs()) {
      if (y->dtype() == old) retype(*y, dtype, Builder(node->graph(), model.opset(), node->next()));
    }
  }
  erase_dead_code(*model.graph);
}

void retype_interface(Model& model, const std::string& name, DType dtype) {
  Graph& graph = *model.graph;
  bool is_found = false;
  for (Value* input : graph.inputs()) {
    if (!goes_by(input->name, name)) continue;
    is_found = true;
    if (input->dtype() != dtype) retype(*input, dtype, Builder(graph, model.opset(), graph.first()));
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (!goes_by(graph.output_info(i).name, name)) continue;
    is_found = true;
    Builder b(graph, model.opset());
    graph.set_output(i, cast_directly(b, graph.outputs()[i], dtype));
  }
  require(is_found, "there is no input or output '{}' to make {}", name, dtype);
  erase_dead_code(graph);
}

}  // namespace netgraft
