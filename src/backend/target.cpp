#include "backend/target.hpp"

#include <fmt/format.h>

namespace netgraft {

Summary summary_of(const Model& model, std::string_view what) {
  const Graph& graph = *model.graph;
  const size_t nodes = graph.all_nodes().size();
  Summary summary{.headline = fmt::format("{}, {} node{}", what, nodes, nodes == 1 ? "" : "s")};
  for (const Value* input : graph.inputs()) {
    if (!input->default_value) summary.inputs.emplace_back(input->name, input->type);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i)
    summary.outputs.emplace_back(graph.output_info(i).name, graph.output_info(i).declared);
  return summary;
}

}  // namespace netgraft
