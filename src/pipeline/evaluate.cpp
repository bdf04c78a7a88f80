#include "pipeline/evaluate.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/edit.hpp"
#include "passes/opset.hpp"
#include "pipeline/translate.hpp"
#include "support/error.hpp"
#include "surgery/shape_repair.hpp"

namespace netgraft {
namespace {

bool is_input(const Graph& graph, const std::string& name) {
  return std::ranges::contains(graph.inputs(), name, &Value::name);
}

Model evaluate_for_sizes(const Source& source, const ConvertOptions& options, const Evaluation& evaluation) {
  Graph& interface = *source.model.graph;
  const Resizing resizing = resizing_of(source, input_types(interface), options);
  const auto evaluate_at = [&](const std::vector<Type>& inputs) {
    set_input_types(interface, inputs);
    return source.program->evaluate(interface, evaluation);
  };
  return lower_resized(evaluate_at, resizing);
}

}  // namespace

void evaluate_program(Source& source, const ConvertOptions& options, const std::function<void()>& settle_inputs) {
  Graph& interface = *source.model.graph;
  UserOperators user = load_user_operators(options);
  Evaluation evaluation{options.target_opset(), user, options.freeze_state, options.outputs};
  std::vector<TensorSpec> specs = options.input_shapes;
  for (const std::string& name : options.inputs) {
    if (is_input(interface, name)) continue;
    Type type;
    for (const TensorSpec& spec : specs)
      type = spec.name == name ? Type{spec.dtype.value_or(DType::Undefined), spec.shape} : type;
    std::erase_if(specs, [&](const TensorSpec& spec) { return spec.name == name; });
    evaluation.cut_points.emplace_back(name, type);
  }
  NamePairs inner_pins;
  for (const auto& [name, literal] : options.pinned) {
    if (is_input(interface, name) && TensorNames(interface).find(name)->type.is_known()) {
      pin_tensor(interface, name, literal);
    } else {
      inner_pins.emplace_back(name, literal);
    }
  }
  source.stated_inputs = input_types(interface);
  set_input_shapes(interface, specs);
  try {
    source.program->complete(interface, evaluation);
    settle_inputs();
    Model model = evaluate_for_sizes(source, options, evaluation);
    for (const auto& [name, literal] : inner_pins) pin_tensor(*model.graph, name, literal);
    if (!options.inputs.empty() || !options.outputs.empty()) choose_inputs(*model.graph, options.inputs);
    rename_interface(*model.graph, options.renames);
    user.import_domains(model);
    user.report();
    source.model = std::move(model);
  } catch (const Error&) {
    source.obstacle = std::current_exception();
    interface.clear_outputs();
  }
}

Model as_source_operators(const Model& evaluated) {
  Model model;
  Graph& graph = *model.graph;
  ValueMap map;
  for (const Value* input : evaluated.graph->inputs()) map[input] = graph.add_input(input->name, input->type);
  for (const Value* constant : evaluated.graph->constants())
    map[constant] = graph.add_constant(*constant->constant, constant->name);
  const auto same_origin = [](const Node* a, const Node* b) { return a->origin == b->origin; };
  const std::vector<Node*> nodes = evaluated.graph->nodes();
  for (const auto parts : nodes | std::views::chunk_by(same_origin)) {
    const Origin origin = parts[0]->origin ? *parts[0]->origin : Origin{parts[0]->name, parts[0]->op};
    Node& node = *graph.add_node(origin.op, {}, 0);
    node.name = origin.name;
    const std::unordered_set<const Node*> inside(parts.begin(), parts.end());
    for (const Node* part : parts) {
      for (const Values& operands : {part->inputs(), part->captures()}) {
        for (const Value* operand : operands) {
          if (operand == nullptr || inside.contains(operand->producer()) ||
              std::ranges::contains(node.inputs(), map.at(operand)))
            continue;
          node.set_input(node.inputs().size(), map.at(operand));
        }
      }
      for (const Value* output : part->outputs()) {
        if (std::ranges::all_of(output->uses(), [&](const Use& use) { return inside.contains(use.user); })) continue;
        Value* result = map[output] = node.add_output();
        result->name = output->name;
        result->type = output->type;
      }
    }
  }
  for (const auto& [index, output] : std::views::enumerate(evaluated.graph->outputs()))
    graph.add_output(map.at(output), evaluated.graph->output_info(index));
  return model;
}

}  // namespace netgraft
