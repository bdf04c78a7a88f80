#include "formats/tflite/write/copies.hpp"

#include <ranges>
#include <unordered_set>

#include "formats/tflite/write/mapping.hpp"

namespace netgraft::tflite {
namespace {

/// A tensor has one set of scales, so a node that reads it with others gets a copy.
ScalesByValue settle_scales(Graph& graph) {
  ScalesByValue scales;
  for (Node* node : graph.all_nodes()) {
    for (const Value* y : node->outputs()) {
      if (const auto own = noted_scales(node->attributes, output_place(y->index()))) scales.emplace(y, *own);
    }
    for (size_t place = 0; place < node->inputs().size(); ++place) {
      const auto own = noted_scales(node->attributes, input_place(place));
      Value* x = node->input(place);
      if (!own || scales.emplace(x, *own).first->second == *own) continue;
      Builder b = Builder::before(*node, kLoweringOpset);
      x = x->constant ? node->graph().add_constant(*x->constant, x->name)
                      : emit(b, x->type, "CAST", {emit(b, {DType::Int32, x->type.shape}, "CAST", {x})});
      node->set_input(place, x);
      scales.emplace(x, *own);
    }
  }
  return scales;
}

/// XNNPACK fails to load a model in which codes have scales on only one side of a move.
void share_scales_across_moves(const Graph& graph, ScalesByValue& scales) {
  constexpr std::array kMoves{"GATHER", "RESHAPE", "SLICE", "STRIDED_SLICE", "TRANSPOSE"};
  std::vector<Node*> moves = graph.all_nodes();
  std::erase_if(moves, [&](const Node* node) { return !std::ranges::contains(kMoves, node->op); });
  const auto share = [&](const Value* from, const Value* to) {
    if (scales.contains(from) && scales.at(from).is_uniform()) scales.emplace(to, scales.at(from));
  };
  for (const Node* node : moves | std::views::reverse) share(node->output(), node->input(0));
  for (const Node* node : moves) share(node->input(0), node->output());
}

/// Each output has a name and memory of its own.
void copy_shared_outputs(Graph& graph, ScalesByValue& scales) {
  std::unordered_set<const Value*> seen;
  Builder b(graph, kLoweringOpset);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* y = graph.outputs()[i];
    if (seen.insert(y).second && y->producer() != nullptr && &y->graph() == &graph) continue;
    graph.set_output(i, copy_of(b, y, scales));
    if (scales.contains(y)) scales.emplace(graph.outputs()[i], scales.at(y));
  }
}

bool may_work_in_place(const Node* node) {
  constexpr std::array kOperators{"ADD", "DIV", "MUL", "RESHAPE", "SOFTMAX", "SUB"};
  return node != nullptr && std::ranges::contains(kOperators, node->op);
}

/// LiteRT lets an operator overwrite an operand that nothing else reads. It counts the readers of that and of the first
/// tensor in the same memory, but not of those between, such as a sum that is reshaped twice.
bool is_overwritten_too_soon(const Value* x) {
  if (!x->has_one_use()) return false;
  while (x->producer() != nullptr && x->producer()->op == "RESHAPE") {
    x = x->producer()->input(0);
    if (!x->has_one_use()) return may_work_in_place(x->producer());
  }
  return false;
}

void protect_shared_memory(Node& node, ScalesByValue& scales) {
  for (size_t place = 0; may_work_in_place(&node) && node.op != "RESHAPE" && place < node.inputs().size(); ++place) {
    Value* x = node.input(place);
    if (!is_overwritten_too_soon(x)) continue;
    Builder b = Builder::before(node, kLoweringOpset);
    const auto sizes = x->type.fixed_shape().value_or(Ints(x->rank(), -1));
    node.set_input(place, x->rank() == 0
                              ? emit(b, x->type, "CAST", {x})
                              : emit(b, x->type, "SLICE", {x, int32s(b, Ints(x->rank())), int32s(b, sizes)}));
    if (scales.contains(x)) scales.emplace(node.input(place), scales.at(x));
  }
}

}  // namespace

Value* copy_of(Builder& b, Value* x, const ScalesByValue& scales) {
  const auto sizes = x->type.fixed_shape();
  Attributes notes;
  for (const std::string& place : {input_place(0), output_place(0)}) {
    if (scales.contains(x)) note_scales(notes, place, scales.at(x));
  }
  return emit(b, x->type, "RESHAPE",
              {x, sizes ? int32s(b, *sizes) : emit(b, {DType::Int32, Shape{x->rank()}}, "SHAPE", {x})}, notes);
}

ScalesByValue add_copies(Graph& graph) {
  ScalesByValue scales = settle_scales(graph);
  share_scales_across_moves(graph, scales);
  for (Graph* inner : graph.all_graphs()) copy_shared_outputs(*inner, scales);
  for (Node* node : graph.all_nodes()) protect_shared_memory(*node, scales);
  return scales;
}

}  // namespace netgraft::tflite
