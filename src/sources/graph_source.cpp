#include "sources/graph_source.hpp"

#include <algorithm>

#include "ir/copy_model.hpp"
#include "passes/listed_weights.hpp"
#include "platform/error.hpp"

namespace netgraft {

Model GraphSource::outline() const { return copy_model(model_); }

void GraphSource::apply_edits() {
  Graph& graph = *model_.graph;
  const Strings cut_points = edits_.cut_points();
  if (!cut_points.empty()) type_cut_points(cut_points);
  if (!edits_.outputs.empty()) choose_outputs(graph, edits_.outputs);
  for (const auto& [name, literal] : edits_.pinned) pin_tensor(graph, name, literal);
  if (!edits_.inputs.empty() || !edits_.outputs.empty()) choose_inputs(graph, edits_.inputs);
  if (translation_.freezes_weights) freeze_listed_weights(graph);
  settle();

  stated_inputs_ = input_types(graph);
  set_input_shapes(graph, edits_.input_shapes);
  set_batch_and_image_size(graph, edits_, [&](const Value& input) { return image_layout(input); });
  require_input_types(!cut_points.empty());
  apply_renames(graph, edits_);
}

void GraphSource::type_cut_points(const Strings& names) {
  const TensorNames tensors(*model_.graph);
  Values inner;
  for (const std::string& name : names) {
    if (Value* value = tensors.find(name); value->producer() != nullptr) inner.push_back(value);
  }
  if (!inner.empty()) infer_cut_points(inner);
  for (Value* value : inner) {
    if (!value->has_rank()) continue;
    for (Dim& size : *value->type.shape) {
      // An expression would speak of inputs that are gone.
      if (!size.is_constant() && size != Dim::named(size.to_string())) size = Dim::unknown();
    }
  }
}

/// Goes by the weights of a node that reads it, or by the type that the node states.
bool GraphSource::is_float32(const Value& input) const {
  return std::ranges::any_of(input.uses(), [](const Use& use) {
    if (use.index != 0) return false;
    const auto is_single = [](const Value* other) { return other != nullptr && other->dtype() == DType::Float32; };
    const Node& node = *use.user;
    const bool casts = node.op == "Cast" || node.op.ends_with("cast");
    return std::ranges::any_of(node.inputs(), is_single) || (!casts && std::ranges::any_of(node.outputs(), is_single));
  });
}

void GraphSource::require_input_types(bool has_cut_points) const {
  for (Value* input : model_.graph->inputs()) {
    if (input->type.is_known()) continue;
    require(has_cut_points, "the input '{}' has a type that ONNX lacks; cut it off with --inputs", input->name);
    require(is_float32(*input), "the type of '{}' is unknown; give it as --inputs NAME:[...]:TYPE", input->name);
    input->type.dtype = DType::Float32;
  }
}

}  // namespace netgraft
