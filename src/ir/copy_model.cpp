#include "ir/copy_model.hpp"

#include "ir/edit.hpp"

namespace netgraft {

Model copy_model(const Model& model) {
  Model copy{.opsets = model.opsets,
             .ir_version = model.ir_version,
             .producer_name = model.producer_name,
             .producer_version = model.producer_version,
             .doc_string = model.doc_string,
             .metadata = model.metadata,
             .extras = model.extras};
  ValueMap map;
  map.reserve(2 * model.graph->node_count());
  clone_graph(*model.graph, *copy.graph, map);
  for (const Function& function : model.functions) {
    copy.functions.push_back({.name = function.name,
                              .domain = function.domain,
                              .overload = function.overload,
                              .opsets = function.opsets,
                              .extras = function.extras});
    clone_graph(*function.body, *copy.functions.back().body, map);
  }
  return copy;
}

}  // namespace netgraft
