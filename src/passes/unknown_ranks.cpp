#include "passes/unknown_ranks.hpp"

#include <ranges>

#include "analysis/infer.hpp"
#include "ir/copy_model.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

bool lacks_rank(const Type& type) { return type.is_tensor() && type.is_known() && !type.shape; }

/// Checkers and runtimes infer shapes from what the inputs declare, so all that follows must hold for scalars too.
void require_fit_for_scalars(const Model& model) {
  Model trial = copy_model(model);
  for (Value* input : trial.graph->inputs()) {
    if (lacks_rank(input->type)) input->type.shape = Shape();
  }
  infer_model(trial);
  for (const auto& [node, twin] : std::views::zip(model.graph->all_nodes(), trial.graph->all_nodes())) {
    if (node->input(0) == nullptr || !lacks_rank(node->input(0)->type) || !node->regions().empty()) continue;
    require(!node->is("Shape") && !node->is("Size"), "{} needs it", node->describe());
    try {
      infer_with_schema(*twin, model.opset());
    } catch (const Error&) {
      fail("{} needs it", node->describe());
    }
  }
  for (size_t i = 0; i < model.graph->outputs().size(); ++i) {
    const Value& output = *trial.graph->outputs()[i];
    require(!lacks_rank(model.graph->output_info(i).declared) || !output.has_rank() || output.rank() == 0,
            "that of the output '{}' depends on it", model.graph->output_info(i).name);
  }
}

}  // namespace

void declare_unknown_ranks(Model& model) {
  Graph& graph = *model.graph;
  Values unranked = graph.inputs();
  std::erase_if(unranked, [](const Value* input) { return !lacks_rank(input->type); });
  if (!unranked.empty()) {
    try {
      require_fit_for_scalars(model);
    } catch (const Error& error) {
      fail("the rank of the input '{}' is unknown; give its shape with --input-shapes. It can't stay unknown: {}",
           unranked[0]->name, error.what());
    }
  }
  for (Value* input : unranked) {
    log::warning("The rank of the input '{}' is unknown, so it is declared a scalar; --input-shapes gives it a shape",
                 input->name);
    input->type.shape = Shape();
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    GraphOutput& output = graph.output_info(i);
    if (!lacks_rank(output.declared)) continue;
    log::warning("The rank of the output '{}' is unknown, so it is declared a scalar", output.name);
    output.declared.shape = Shape();
  }
}

}  // namespace netgraft
