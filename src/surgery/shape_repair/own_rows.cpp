#include "surgery/shape_repair/own_rows.hpp"

#include "builder/builder.hpp"

namespace netgraft::shape_repair {
namespace {

/// The columns that every sample takes from its own row. Nothing if the pairs of indices say anything else.
std::optional<Tensor> shared_columns(const Tensor& pairs, int64_t batch) {
  const Ints& shape = pairs.shape();
  if (shape.size() < 2 || shape.front() != batch || shape.back() != 2 || pairs.count() == 0) return std::nullopt;
  const Ints indices = pairs.ints();
  const int64_t count = pairs.count() / 2 / batch;
  Ints columns;
  for (int64_t i = 0; i < batch * count; ++i) {
    if (i < count) columns.push_back(indices[(2 * i) + 1]);
    if (indices[2 * i] != i / count || indices[(2 * i) + 1] != columns[i % count]) return std::nullopt;
  }
  return Tensor::of_ints(DType::Int64, Ints(shape.begin() + 1, shape.end() - 1), columns);
}

}  // namespace

void gather_from_own_rows(Model& model) {
  for (Node* node : model.graph->all_nodes()) {
    if (!node->is("GatherND") || node->attributes.integer("batch_dims", 0) != 0) continue;
    Value* x = node->required_input(0);
    const auto& pairs = node->required_input(1)->constant;
    if (!pairs || !x->has_rank() || x->rank() < 2 || !(x->dim(0).constant() > 1)) continue;
    const auto columns = shared_columns(*pairs, x->dim(0).value());
    if (!columns) continue;
    node->op = "Gather";
    node->attributes = {{"axis", 1}};
    node->set_input(1, Builder(node->graph(), model.opset(), node).constant(*columns));
  }
}

}  // namespace netgraft::shape_repair
