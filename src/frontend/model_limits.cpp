#include "frontend/model_limits.hpp"

#include "ir/function_index.hpp"
#include "platform/error.hpp"
#include "support/limits.hpp"

namespace netgraft {
namespace {

/// Returns how deep its loops nest.
int survey(const Model& model, const FunctionIndex& functions, const Graph& graph, CallingBody& body) {
  const auto check_rank = [](const Value* value) {
    if (value->has_rank())
      in_context([&] { return fmt::format("'{}'", value->name); }, [&] { require_rank(value->rank()); });
  };
  for (const Value* input : graph.inputs()) check_rank(input);
  int deepest = 0;
  for (const Node* node = graph.first(); node != nullptr; node = node->next()) {
    ++body.nodes;
    for (size_t i = 0; i < node->output_count(); ++i) check_rank(node->output(i));
    if (const Function* callee = functions.callee(*node)) body.calls.push_back(1 + (callee - model.functions.data()));
    for (const Region& region : node->regions()) {
      const int depth = survey(model, functions, *region.graph, body) + (region.name == "body" ? 1 : 0);
      require(depth <= kDeepestLoop, "{}: loops nest deeper than the limit of {}", node->describe(), kDeepestLoop);
      deepest = std::max(deepest, depth);
    }
  }
  return deepest;
}

}  // namespace

void require_within_limits(const Model& model) {
  const FunctionIndex functions(model);
  std::vector<CallingBody> bodies(1 + model.functions.size());
  survey(model, functions, *model.graph, bodies[0]);
  for (size_t i = 0; i < model.functions.size(); ++i) {
    survey(model, functions, *model.functions[i].body, bodies[1 + i]);
    // Functions are inferred and simplified even if nothing calls them.
    bodies[0].calls.push_back(1 + i);
  }
  require(!check_inlined_size(bodies), "its functions are recursive");
}

}  // namespace netgraft
