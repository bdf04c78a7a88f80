#include "passes/centring.hpp"

#include "analysis/row_means.hpp"
#include "builder/builder.hpp"

namespace netgraft {
namespace {

bool centre_input(Node& node, int opset) {
  Value* x = node.required_input(0);
  const int64_t axis = node.attributes.integer("axis", -1);
  // For bfloat16 and float64 the statistics have digits to spare.
  if (x->dtype() != DType::Float32 && x->dtype() != DType::Float16) return false;
  if (x->constant || node.output_count() > 1) return false;
  if ((axis >= 0 && !x->has_rank()) || !may_have_large_mean(*x, axis)) return false;
  Builder b = Builder::before(node, opset);
  const Ints axes = axis < 0 ? axis_range(axis, 0) : axis_range(axis, x->rank());
  Value* mean = b.reduce("ReduceMean", x, axes, true);
  // The mean of no rows is folded, and there is nothing to centre.
  if (mean->constant) return false;
  node.set_input(0, b.sub(x, mean));
  return true;
}

}  // namespace

void centre_layer_norm_inputs(Model& model) {
  // A node is trusted where another reads the same rows as they are, so each change calls for another look.
  for (bool changed = true; changed;) {
    changed = false;
    for (Node* node : model.graph->all_nodes()) {
      if (node->is("LayerNormalization") && centre_input(*node, model.opset())) changed = true;
    }
  }
}

}  // namespace netgraft
