#include "workers/probe.hpp"

#include <algorithm>

#include "analysis/infer.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "workers/runner.hpp"

#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft {

std::vector<Type> probe_types(const Model& model, const Strings& names, const InputOptions& options,
                              const Path& folder) {
  const NamedTensors inputs = InputSets(*model.graph, options, 1)[0];
  Model probe = copy_model(model);
  Graph& graph = *probe.graph;
  try {
    infer_model(probe);
  } catch (const Error& error) {
    log::verbose("Shape inference stopped at {}", error.what());
  }
  drop_stored_shapes(graph);

  // Where the element type is known only the shape is fetched, so the runtime can free each tensor as usual.
  const TensorNames tensors(graph);
  graph.clear_outputs();
  std::vector<Type> types;
  for (const std::string& name : names) {
    Value* value = tensors.find(name);
    require(value->type.is_tensor(), "'{}' is not a tensor", name);
    types.push_back({value->dtype()});
    Value* fetched = graph.add_node(value->type.is_known() ? "Shape" : "Identity", {value})->output();
    if (value->type.is_known()) fetched->type = {DType::Int64, unknown_shape(1)};
    graph.add_output(fetched, {.name = fmt::format("netgraft/probe/{}", types.size())});
  }
  erase_dead_code(graph);
  if (probe.opset() == 0) probe.opsets.set("", kLoweringOpset);

  for (const auto& [name, tensor] : inputs) log::info("Running with '{}' as {}", name, Type::of(tensor).to_string());
  const NamedTensors results = LoadedModel(probe, RuntimeOptimizer::Off, folder).run(inputs);
  for (size_t i = 0; i < types.size(); ++i) {
    const Tensor& result = results.at(i).second;
    types[i] = types[i].is_known() ? Type{types[i].dtype, to_shape(result.ints())} : Type::of(result);
  }
  return types;
}

}  // namespace netgraft
