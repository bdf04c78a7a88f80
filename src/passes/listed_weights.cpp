#include "passes/listed_weights.hpp"

#include <algorithm>

#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {

bool lists_weights_by_habit(const Model& model) {
  const auto version = split(model.producer_version, '.');
  if (model.producer_name != "pytorch" || model.ir_version != 4 || version.size() < 2) return false;
  return version[0] == "1" && parse_integer(version[1]).value_or(INT64_MAX) <= 2;
}

size_t listed_weight_count(const Graph& graph) {
  return std::ranges::count_if(graph.inputs(), [](const Value* input) { return input->default_value.has_value(); });
}

void freeze_listed_weights(Graph& graph) {
  Values kept;
  for (Value* input : graph.inputs()) {
    if (!input->default_value) {
      kept.push_back(input);
      continue;
    }
    Value* constant = graph.add_constant(*input->default_value, input->name);
    constant->initializer_extras = input->initializer_extras;
    input->replace_uses_with(constant);
  }
  if (const size_t count = listed_weight_count(graph)) {
    log::info("{} weights that were listed as inputs are constants now", count);
  }
  graph.retain_inputs(kept);
}

}  // namespace netgraft
