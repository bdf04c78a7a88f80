#include "formats/paddle/write/predictor/pass.hpp"

#include <fmt/format.h>

#include "formats/paddle/write/predictor/steps.hpp"
#include "ir/edit.hpp"

namespace netgraft::paddle {
namespace {

/// No other name has a # in it.
void name_new_values(Graph& graph) {
  size_t count = 0;
  const auto name = [&](const Values& values) {
    for (Value* value : values) {
      if (value->name.empty()) value->name = fmt::format("added#{}", count++);
    }
  };
  for (const Node* node : graph.all_nodes()) name(node->outputs());
}

}  // namespace

std::unique_ptr<Graph> for_predictor(const Graph& graph, ProgramFormat format) {
  auto copy = std::make_unique<Graph>();
  ValueMap map;
  clone_graph(graph, *copy, map);
  protect_empty_tensors(*copy, format);
  fit_operands_to_kernels(*copy, format);
  make_layouts_plain(*copy, format);
  erase_dead_code(*copy);
  prevent_wrong_fusions(*copy, format);
  if (format == ProgramFormat::Pir) prevent_overwriting(*copy);
  name_new_values(*copy);
  verify_if_asked(*copy);
  return copy;
}

}  // namespace netgraft::paddle
