#include "lowering/builder.hpp"
#include "passes/opset.hpp"

namespace netgraft {

void copy_passed_sequences(Model& model) {
  constexpr int kIdentityOfSequences = 14;
  if (model.opset() >= kIdentityOfSequences) return;
  for (Graph* graph : model.graph->all_graphs()) {
    for (size_t i = 0; i < graph->outputs().size(); ++i) {
      Value* result = graph->outputs()[i];
      if (result->type.kind != Type::Kind::Sequence || &result->graph() == graph) continue;
      Builder b(*graph, model.opset());
      Value* nothing = b.constant(Tensor::of_ints(result->dtype(), {0}, {}));
      Value* copy = b.op("SequenceErase", {b.op("SequenceInsert", {result, nothing})});
      copy->type = result->type;
      graph->set_output(i, copy);
    }
  }
}

}  // namespace netgraft
