// Paddle's side of the legaliser: the mappers, and what no program can have as an input or an output.
#include <unordered_map>

#include "builder/calls.hpp"
#include "formats/paddle/write/mapping.hpp"
#include "formats/paddle/write/open_ranks.hpp"
#include "formats/paddle/write/writer.hpp"
#include "ir/edit.hpp"
#include "support/progress.hpp"

namespace netgraft::paddle {
namespace {

bool paddle_has(DType dtype) { return is_arithmetic(dtype) && (dtype == DType::UInt8 || !is_unsigned(dtype)); }

void check_type(const Value* value) {
  require(value->type.is_tensor(), "sequences and optionals are not supported");
  require(paddle_has(value->dtype()), "Paddle has no type {}", value->dtype());
  require(value->rank() <= 6, "Paddle computes up to rank 6, not with shape {}", to_string(value->shape()));
}

void check_interface(const Value* value) {
  check_type(value);
  require(value->dtype() != DType::Int16 && value->dtype() != DType::BFloat16, "Paddle Inference can't exchange {}",
          value->dtype());
  require(product(value->shape()) != 0, "Paddle can't exchange a tensor that has no elements");
}

const MapperTable& mappers() {
  static const MapperTable table(
      {.title = "Paddle",
       .domain = kDomain,
       .widest_float = DType::Float64,
       .check_type = check_type,
       .copy_for_loop = "assign"},
      {detection_mappers(), elementwise_mappers(), indexing_mappers(), integer_mappers(), layer_mappers(),
       recurrent_mappers(), reduction_mappers(), resize_mappers(), shape_mappers(), window_mappers()});
  return table;
}

class PaddleDialect final : public Dialect {
 public:
  bool accepts(const Node& node) const override { return node.domain == kDomain; }
  bool rewrite(Node& node) const override { return mappers().map(node); }
};

/// Paddle names an output after its variable, and may reuse the memory of what a region yields.
void give_outputs_values_of_their_own(Graph& graph) {
  // Paddle would merge two copies of one value, so each further copy is made from the last.
  std::unordered_map<const Value*, Value*> latest;
  Builder b(graph, kLoweringOpset);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* value = graph.outputs()[i];
    if (graph.output_info(i).name.starts_with("save_infer_model/scale_") && value->dtype() != DType::Bool) {
      // Paddle 2's jit.load looks for the operator that its own exports have behind such a name.
      graph.set_output(i, value = emit(b, {value->type}, "scale", {value}, {{"scale", 1.0}, {"bias", 0.0}})[0]);
    }
    const auto [entry, is_first] = latest.emplace(value, value);
    if (is_first && value->producer() != nullptr && &value->graph() == &graph) continue;
    graph.set_output(i, entry->second = emit(b, {value->type}, "assign", {entry->second})[0]);
  }
}

Refusals equal_constant_outputs(const Graph& graph) {
  Refusals refusals;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const auto& content = graph.outputs()[i]->constant;
    if (!content || !std::ranges::contains(std::span(graph.outputs()).first(i), content, &Value::constant)) continue;
    refusals.push_back({fmt::format("output '{}'", graph.output_info(i).name),
                        "it is the same constant as another, and Paddle Inference would lose one"});
  }
  return refusals;
}

}  // namespace

Strings writable_operators() { return mappers().operators(); }

Refusals lower(Model& model) {
  const Progress progress("Translating for Paddle");
  Graph& graph = *model.graph;
  inline_calls(model, [](const Node&) { return true; });
  erase_dead_code(graph);
  if (Refusals unknown = mappers().unknown_operators(graph); !unknown.empty()) return unknown;
  map_squeezed_outputs(graph);
  const bool is_constant = std::ranges::all_of(graph.outputs(), [](const Value* y) { return y->constant.has_value(); });
  Refusals refusals = equal_constant_outputs(graph);
  std::ranges::move(legalize(graph, PaddleDialect()), std::back_inserter(refusals));
  const auto check = [&](const Value* value, const std::string& described) {
    try {
      check_interface(value);
      require(!is_constant || value->is_input(),
              "no output depends on an input, and Paddle Inference can't run such a model");
    } catch (const Error& error) {
      refusals.push_back({described, error.what()});
    }
  };
  for (const Value* input : graph.inputs()) check(input, fmt::format("input '{}'", input->name));
  for (size_t i = 0; i < graph.outputs().size(); ++i)
    check(graph.outputs()[i], fmt::format("output '{}'", graph.output_info(i).name));
  if (!refusals.empty()) return refusals;
  erase_dead_code(graph);
  for (Graph* inner : graph.all_graphs()) give_outputs_values_of_their_own(*inner);
  return {};
}

}  // namespace netgraft::paddle
