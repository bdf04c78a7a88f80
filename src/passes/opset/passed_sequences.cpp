#include "builder/builder.hpp"
#include "passes/opset.hpp"

namespace netgraft {

bool is_passed_on(const Graph& graph, size_t output) {
  const Value* result = graph.outputs()[output];
  return &result->graph() != &graph || (graph.parent() == nullptr && result->is_input());
}

void copy_passed_sequences(Model& model) {
  constexpr int kIdentityOfSequences = 14;
  if (model.opset() >= kIdentityOfSequences) return;
  for (Graph* graph : model.graph->all_graphs()) {
    for (size_t i = 0; i < graph->outputs().size(); ++i) {
      Value* result = graph->outputs()[i];
      if (result->type.kind != Type::Kind::Sequence || !is_passed_on(*graph, i)) continue;
      Builder b(*graph, model.opset());
      Value* nothing = b.constant(Tensor::of_ints(result->dtype(), {0}, {}));
      Value* copy = b.op("SequenceErase", {b.op("SequenceInsert", {result, nothing})});
      copy->type = result->type;
      graph->set_output(i, copy);
    }
  }
}

}  // namespace netgraft
