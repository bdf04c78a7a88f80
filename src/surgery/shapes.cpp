#include "surgery/shapes.hpp"

#include <algorithm>

#include "analysis/infer.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

Values computed_values(const Graph& graph) {
  Values values;
  for (const Node* node : graph.all_nodes()) std::ranges::copy(node->outputs(), std::back_inserter(values));
  return values;
}

}  // namespace

StoredTypes::StoredTypes(const Graph& graph) {
  for (const Value* value : computed_values(graph)) {
    // Two regions may use one name for different tensors.
    const auto [entry, is_new] = types_.try_emplace(value->name, value->type);
    if (!is_new || value->name.empty()) entry->second = {};
  }
}

void StoredTypes::fill_gaps(Graph& graph) const {
  for (Value* value : computed_values(graph)) {
    if (const auto found = types_.find(value->name); found != types_.end()) {
      netgraft::fill_gaps(value->type, found->second);
    }
  }
}

void StoredTypes::put_back(Graph& graph) const {
  for (Value* value : computed_values(graph)) {
    const auto found = types_.find(value->name);
    if (!value->is_graph_output()) value->type = found != types_.end() ? found->second : Type();
  }
}

void fill_gaps(Type& type, const Type& other) {
  if (!type.is_known()) {
    type.dtype = other.dtype;
    type.kind = other.kind;
  }
  if (!type.shape) type.shape = other.shape;
  const auto agree = [](Dim size, Dim offered) {
    return !size.is_named() || !offered.is_constant() || size == offered;
  };
  if (!other.shape || !std::ranges::equal(*type.shape, *other.shape, agree)) return;
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    Dim& size = (*type.shape)[axis];
    if (!size.is_named() && (*other.shape)[axis].is_named()) size = (*other.shape)[axis];
  }
}

void infer_shapes(Model& model) {
  const StoredTypes stored(*model.graph);
  infer_model(model);
  stored.fill_gaps(*model.graph);
  publish_output_types(*model.graph);
}

void try_to_infer_shapes(Model& model) {
  try {
    infer_shapes(model);
  } catch (const Error& error) {
    log::warning("Shape inference stopped at {}", error.what());
  }
}

void forget_sizes(Graph& graph) {
  std::vector<std::optional<Shape>> declared;
  for (size_t i = 0; i < graph.outputs().size(); ++i) declared.push_back(graph.output_info(i).declared.shape);
  forget_shapes(graph);
  for (size_t i = 0; i < declared.size(); ++i) {
    if (declared[i]) graph.output_info(i).declared.shape = unknown_shape(std::ssize(*declared[i]));
  }
}

void infer_shapes_afresh(Model& model) {
  forget_sizes(*model.graph);
  infer_model(model);
  publish_output_types(*model.graph);
}

}  // namespace netgraft
