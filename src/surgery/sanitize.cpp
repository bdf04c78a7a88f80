#include <algorithm>

#include "analysis/claims.hpp"
#include "analysis/infer.hpp"
#include "ir/edit.hpp"
#include "passes/rewrites/families.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "surgery/edits.hpp"
#include "surgery/shape_repair.hpp"

namespace netgraft {
namespace {

Strings computed_names(const Graph& graph) {
  Strings names;
  for (const Node* node : graph.nodes()) {
    for (const Value* output : node->outputs()) {
      if (!output->omitted && !node->is("Constant")) names.push_back(output->name);
    }
  }
  return names;
}

void change_outputs(Graph& graph, const Sanitizing& request) {
  const Strings wanted = request.mark_all_outputs ? computed_names(graph) : request.outputs;
  if (!wanted.empty()) choose_outputs(graph, wanted);
  const TensorNames names(graph);
  for (const std::string& name : request.excluded_outputs) {
    const Value* excluded = names.find(name);
    for (size_t i = graph.outputs().size(); i-- > 0;) {
      if (graph.outputs()[i] == excluded) graph.erase_output(i);
    }
  }
  require(!graph.outputs().empty(), "no output is left");
}

void override_input_shapes(Model& model, const Sanitizing& request) {
  Resizing resizing{.stated = input_types(*model.graph), .kept = request.kept};
  set_input_shapes(*model.graph, request.input_shapes);
  resizing.wanted = input_types(*model.graph);
  const bool is_checked = resizing.changes_fixed_sizes() && !request.kept.all;
  if (is_checked) in_context([] { return "with these input shapes"; }, [&] { resize_onnx(model, resizing); });
  if (!is_checked || !request.infer) forget_sizes(*model.graph);
  if (!is_checked && request.infer) in_context([] { return "with these input shapes"; }, [&] { infer_shapes(model); });
  publish_output_types(*model.graph);
}

void measure_shapes(Model& model, const Probe& probe) {
  Graph& graph = *model.graph;
  Strings names = computed_names(graph);
  for (const Value* input : required_inputs(graph)) names.push_back(input->name);
  const TensorNames values(graph);
  std::erase_if(names, [&](const std::string& name) { return !values.find(name)->type.is_tensor(); });
  const std::vector<Type> types =
      in_context([] { return "the run to find shapes failed"; }, [&] { return probe(model, names); });
  for (size_t i = 0; i < names.size(); ++i) values.find(names[i])->type = types[i];
  for (size_t i = 0; i < graph.outputs().size(); ++i) graph.output_info(i).declared = graph.outputs()[i]->type;
}

/// The two that Polygraphy counts as folding.
std::vector<Rewrite> folding_rewrites() {
  std::vector<Rewrite> rewrites;
  for (const Rewrites family : {cast_rewrites(), control_flow_rewrites()}) {
    std::ranges::copy_if(family, std::back_inserter(rewrites), [](const Rewrite& rewrite) {
      return rewrite.roots == "Cast" || rewrite.name == "constant-if";
    });
  }
  return rewrites;
}

void fold_constants(Model& model, const Sanitizing& request) {
  const RewriteSettings settings{
      .rewrites = folding_rewrites(),
      .folding = {
          .most_growth = UINT64_MAX, .largest_result = request.largest_folded, .fold_shapes = request.fold_shapes}};
  const StoredTypes stored(*model.graph);
  const size_t before = model.graph->all_nodes().size();
  in_context([] { return "constant folding failed"; },
             [&] {
               infer_model(model);
               // What a run has measured is no mere claim.
               if (!request.force_probe) infer_without_claims(model);
               apply_rewrites(*model.graph, model.opset(), settings);
               for (Function& function : model.functions)
                 apply_rewrites(*function.body, function.opsets.version(), settings);
             });
  log::info("Folding took the model from {} nodes to {}", before, model.graph->all_nodes().size());
  if (request.infer || request.force_probe) {
    stored.fill_gaps(*model.graph);
    publish_output_types(*model.graph);
  } else {
    stored.put_back(*model.graph);
  }
}

}  // namespace

void sanitize(Model& model, const Sanitizing& request, const Probe& probe) {
  if (request.infer && !request.force_probe) try_to_infer_shapes(model);
  change_outputs(*model.graph, request);
  if (!request.upper_bounds.empty()) {
    const StoredTypes stored(*model.graph);
    if (!request.infer || request.force_probe) try_to_infer_shapes(model);
    set_upper_bounds(model, request.upper_bounds);
    if (!request.infer) stored.put_back(*model.graph);
  }
  if (!request.input_shapes.empty()) override_input_shapes(model, request);
  if (request.force_probe) measure_shapes(model, probe);
  if (request.cleanup) {
    erase_dead_code(*model.graph);
    for (Function& function : model.functions) erase_dead_code(*function.body);
  }
  if (request.fold) fold_constants(model, request);
}

}  // namespace netgraft
