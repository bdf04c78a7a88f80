#include "passes/quantize/skip_norms.hpp"

#include "analysis/runtime_operators.hpp"
#include "builder/builder.hpp"
#include "ir/edit.hpp"

namespace netgraft {

void split_skip_norms(Model& model) {
  constexpr int kOpsetWithLayerNorm = 17;
  constexpr size_t kSum = 3;
  if (model.opset() < kOpsetWithLayerNorm) return;
  for (Node* node : model.graph->all_nodes()) {
    if (!is_runtime_operator(*node) || node->op != "SkipLayerNormalization") continue;
    const auto is_wanted = [&](size_t index) { return index < node->output_count() && node->output(index)->is_used(); };
    if (node->output()->dtype() != DType::Float32 || is_wanted(1) || is_wanted(2)) continue;
    Builder b = Builder::before(*node, model.opset());
    // The runtime takes the bias into the product before it. It would also fuse an Add with the norm again.
    Value* term = node->input(4) != nullptr ? b.add(node->input(0), node->input(4)) : node->input(0);
    Value* sum = b.op("Sum", {term, node->required_input(1)});
    const Attributes attributes{{"epsilon", node->attributes.real("epsilon", 1e-12)}};
    hand_over(node->output(), b.op("LayerNormalization", {sum, node->required_input(2), node->input(3)}, attributes));
    if (is_wanted(kSum)) hand_over(node->output(kSum), sum);
  }
  erase_dead_code(*model.graph);
}

}  // namespace netgraft
