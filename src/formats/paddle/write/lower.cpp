// Paddle's side of the legaliser: the mappers, and what no program can have as an input or an output.
#include <map>
#include <unordered_map>

#include "builder/calls.hpp"
#include "formats/paddle/write/mapping.hpp"
#include "formats/paddle/write/open_ranks.hpp"
#include "formats/paddle/write/writer.hpp"
#include "ir/edit.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace netgraft::paddle {
namespace {

const std::map<std::string_view, const Mapper*>& mappers() {
  static const auto table = [] {
    std::map<std::string_view, const Mapper*> all;
    for (const Mappers family : {control_mappers(), detection_mappers(), elementwise_mappers(), indexing_mappers(),
                                 integer_mappers(), layer_mappers(), recurrent_mappers(), reduction_mappers(),
                                 resize_mappers(), shape_mappers(), signal_mappers(), window_mappers()}) {
      for (const Mapper& mapper : family) {
        for (const std::string_view op : split(mapper.ops, ' '))
          ensure(all.emplace(op, &mapper).second, "an operator has two mappers");
      }
    }
    return all;
  }();
  return table;
}

bool paddle_has(DType dtype) { return is_arithmetic(dtype) && (dtype == DType::UInt8 || !is_unsigned(dtype)); }

/// Paddle's processors have few kernels for narrower types.
DType working_type(DType dtype, Takes takes) {
  if (takes == Takes::Anything || (dtype == DType::Bool && takes == Takes::Bools)) return dtype;
  return is_float(dtype) && bit_width(dtype) < 32 ? DType::Float32 : widely_supported(dtype);
}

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

Values map_widened(Mapping& c, Takes takes) {
  Values inputs = c.node.inputs();
  for (Value*& input : inputs) input = input != nullptr ? c.cast(input, working_type(input->dtype(), takes)) : nullptr;
  if (inputs == c.node.inputs()) return {};
  Values results = c.op_n(c.node.op, inputs, c.node.output_count(), c.attributes);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!c.is_wanted(i)) continue;
    results[i]->type.refine({results[i]->dtype(), c.node.output(i)->type.shape}, Dim::mark());
    results[i] = c.cast(results[i], c.node.output(i)->dtype());
  }
  return results;
}

/// False if the node is to be decomposed.
bool map_node(Node& node) {
  const auto found = mappers().find(node.qualified_op());
  require(found != mappers().end(), "it needs {}, which is not supported", node.qualified_op());
  const Mapper& mapper = *found->second;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) check_type(input);
  }
  for (const Value* output : node.outputs()) {
    if (output->is_used()) check_type(output);
  }
  Mapping c(node);
  Values results = map_widened(c, mapper.takes);
  if (results.empty() && mapper.map != nullptr) results = mapper.map(c).values;
  if (results.empty()) return false;
  for (Value* output : node.outputs()) {
    Value* result = output->index() < results.size() ? results[output->index()] : nullptr;
    require(result != nullptr || !output->is_used(), "its output {} is not supported", output->index());
    if (!output->is_used()) continue;
    if (result->producer() != nullptr) result->type.refine(output->type, Dim::mark());
    if (result->name.empty()) result->name = output->name;
    output->replace_uses_with(result);
  }
  node.graph().erase(node);
  return true;
}

class PaddleDialect final : public Dialect {
 public:
  bool accepts(const Node& node) const override { return node.domain == kDomain; }
  bool rewrite(Node& node) const override { return map_node(node); }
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

Refusals unknown_operators(const Graph& graph) {
  Refusals refusals;
  for (const Node* node : graph.all_nodes()) {
    if (mappers().contains(node->qualified_op())) continue;
    refusals.push_back({.place = node->describe(),
                        .reason = "the operator is not supported",
                        .missing_operator = node->qualified_op()});
  }
  return refusals;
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

Mapping::Mapping(Node& source)
    : Builder(source.graph(), kLoweringOpset, &source), node(source), attributes(source.attributes) {
  origin = source.origin
               ? source.origin
               : std::make_shared<Origin>(source.name.empty() ? source.output()->name : source.name, source.op);
}

Ints Mapping::known_ints(size_t index, std::string_view what) const {
  const auto numbers = constant_ints(input(index));
  require(numbers.has_value(),
          "for Paddle its {} must be known when converting; if that depends on an input, fix it with --input-shapes or "
          "--set",
          what);
  return *numbers;
}

Value* Mapping::emit_as(const Type& type, std::string_view op, Values operands, Attributes with) {
  return paddle::emit(*this, {type}, op, std::move(operands), std::move(with))[0];
}

Values emit(Builder& b, const std::vector<Type>& types, std::string_view op, Values operands, Attributes attributes) {
  Node& node = *b.begin(op, std::move(operands), types.size(), std::move(attributes));
  node.domain = kDomain;
  for (Value* output : node.outputs()) output->type = types[output->index()];
  return node.outputs();
}

Strings writable_operators() {
  // These are gone, or not there yet, at kLoweringOpset.
  Strings names{"Scatter", "Swish", "Upsample"};
  for (const auto& [op, mapper] : mappers()) names.emplace_back(op);
  std::ranges::sort(names);
  return names;
}

Refusals lower(Model& model) {
  const Progress progress("Translating for Paddle");
  Graph& graph = *model.graph;
  inline_calls(model, [](const Node&) { return true; });
  erase_dead_code(graph);
  if (Refusals unknown = unknown_operators(graph); !unknown.empty()) return unknown;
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
