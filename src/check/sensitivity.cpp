#include "check/sensitivity.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "analysis/traits.hpp"
#include "check/measures.hpp"
#include "ir/copy_model.hpp"
#include "surgery/interface.hpp"
#include "workers/inputs/table_indices.hpp"

namespace netgraft {
namespace {

/// Smaller constants are mostly settings, such as the scales of a Resize.
constexpr int64_t kSmallestWeight = 16;

/// Each element is a `step` larger or smaller.
Tensor disturbed(const Tensor& tensor, double step) {
  if (!is_float(tensor.dtype())) return tensor;
  const auto fill = [step](char* result, auto operands, int64_t first, int64_t count) {
    Reals values(count);
    decode(operands[0].dtype(), operands[0].part(first, count).data(), values);
    for (auto position = static_cast<uint64_t>(first); double& value : values) {
      const bool grows = std::popcount(++position * 0x9e3779b97f4a7c15) % 2 == 0 && std::abs(value) < 6e4;
      value *= grows ? 1 + step : 1 - step;
    }
    encode(values, operands[0].dtype(), result);
  };
  return Tensor::computed_in_parts(tensor.dtype(), tensor.shape(), {&tensor, 1}, fill);
}

/// Token ids may come as floats, and the next id below is no rounding of one.
bool holds_whole_numbers(const Tensor& tensor) {
  return is_float(tensor.dtype()) && std::ranges::all_of(tensor.reals(), [](double x) { return x == std::floor(x); });
}

Model with_disturbed_weights(const Model& original, double step) {
  Model model = copy_model(original);
  for (const Graph* graph : model.graph->all_graphs()) {
    for (Value* weight : graph->constants()) {
      const auto is_scale = [](const Use& use) { return use.index == 1 && is_quantization(*use.user); };
      if (weight->constant &&
          (weight->constant->count() >= kSmallestWeight || std::ranges::any_of(weight->uses(), is_scale)))
        weight->constant = disturbed(*weight->constant, step);
    }
  }
  return model;
}

void add_noise_to_activations(Graph& graph) {
  constexpr double kNoise = 2e-7;
  double seed = 0;
  for (Node* node : graph.all_nodes()) {
    if (!node->is_standard() || !has_trait(*node, Trait::Saturates)) continue;
    for (Value* y : node->outputs()) {
      if (y->dtype() != DType::Float32 || !y->is_used()) continue;
      const std::vector<Use> uses(y->uses().begin(), y->uses().end());
      Node* noise = node->graph().add_node("RandomUniformLike", {y}, 1, node->next());
      noise->attributes = {{"low", -kNoise}, {"high", kNoise}, {"seed", ++seed}};
      Value* sum = node->graph().add_node("Add", {y, noise->output()}, 1, noise->next())->output();
      sum->type = y->type;
      for (const Use& use : uses) use.user->set_input(use.index, sum);
    }
  }
}

Movements movements_in(Model probe, Runner& model, NamedTensors inputs, double step, int runs) {
  const NamedTensors plain = model.outputs(inputs);
  const std::unordered_map<std::string, Tensor> by_name(plain.begin(), plain.end());
  const Values fed = required_inputs(*probe.graph);
  for (auto& [name, tensor] : inputs) {
    const auto input = std::ranges::find(fed, name, &Value::name);
    const bool holds_ids = input != fed.end() && rows_indexed_by(**input) && holds_whole_numbers(tensor);
    if (!holds_ids) tensor = disturbed(tensor, step);
  }
  ModelRunner runner(std::move(probe), model.label());
  Movements movements;
  for (int run = 0; run < runs; ++run) {
    for (const auto& [name, tensor] : runner.outputs(inputs)) {
      const auto found = by_name.find(name);
      if (found != by_name.end())
        movements[name] = std::max(movements[name], difference_of(found->second, tensor).largest);
    }
  }
  return movements;
}

}  // namespace

Movements movements_under_rounding(Runner& model, const NamedTensors& inputs, double step) {
  return movements_in(with_disturbed_weights(*model.model(), step), model, inputs, step, 1);
}

Movements movements_under_noise(Runner& model, const NamedTensors& inputs, double step) {
  // Noise breaks a tie of two the old way every other time.
  constexpr int kRuns = 8;
  Model probe = with_disturbed_weights(*model.model(), step);
  add_noise_to_activations(*probe.graph);
  return movements_in(std::move(probe), model, inputs, step, kRuns);
}

}  // namespace netgraft
