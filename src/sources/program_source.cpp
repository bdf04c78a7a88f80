#include "sources/program_source.hpp"

#include <algorithm>
#include <exception>
#include <ranges>
#include <unordered_set>

#include "ir/edit.hpp"
#include "platform/error.hpp"
#include "sources/interface_edits.hpp"
#include "support/indexed.hpp"

namespace netgraft {
namespace {

bool has_input_named(const Graph& graph, const std::string& name) {
  return std::ranges::contains(graph.inputs(), name, &Value::name);
}

/// One node for each operator of the source.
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
  for (const auto& [index, output] : indexed(evaluated.graph->outputs()))
    graph.add_output(map.at(output), evaluated.graph->output_info(index));
  return model;
}

class ProgramSource final : public Source {
 public:
  ProgramSource(std::unique_ptr<Program> program, const ReadRequest& request)
      : Source(program->interface(), request), program_(std::move(program)) {}

  Model lower() override {
    if (obstacle_) std::rethrow_exception(obstacle_);
    sign_as_producer(model_);
    return std::move(model_);
  }

  Model outline() const override { return as_source_operators(model_); }

  /// The framework takes a program's state as inputs too.
  std::vector<Type> stated_inputs() const override {
    std::vector<Type> types;
    for (const Value* input : model_.graph->inputs()) types.push_back({input->dtype()});
    // Without --batch-size, a first axis may as well be time.
    for (size_t i = 0;
         i < std::min(types.size(), stated_inputs_.size()) && edits_.inputs.empty() && edits_.outputs.empty(); ++i) {
      const auto& shape = stated_inputs_[i].shape;
      if (shape && !shape->empty() && (edits_.batch_size || shape->front() == 1)) types[i].shape = shape;
    }
    return types;
  }

  bool may_take_any_batch() const override { return true; }

 private:
  void apply_edits() override {
    Graph& interface = *model_.graph;
    UserOperators user = load_user_operators(translation_.operators);
    Evaluation evaluation{translation_.target_opset, user, request_.freezes_state(), edits_.outputs};
    evaluation.own_outputs = &request_.findings->own_outputs;
    std::vector<TensorSpec> specs = edits_.input_shapes;
    for (const std::string& name : edits_.inputs) {
      if (has_input_named(interface, name)) continue;
      Type type;
      for (const TensorSpec& spec : specs)
        type = spec.name == name ? Type{spec.dtype.value_or(DType::Undefined), spec.shape} : type;
      std::erase_if(specs, [&](const TensorSpec& spec) { return spec.name == name; });
      evaluation.cut_points.emplace_back(name, type);
    }
    NamePairs inner_pins;
    for (const auto& [name, literal] : edits_.pinned) {
      if (has_input_named(interface, name) && TensorNames(interface).find(name)->type.is_known()) {
        pin_tensor(interface, name, literal);
      } else {
        inner_pins.emplace_back(name, literal);
      }
    }
    stated_inputs_ = input_types(interface);
    set_input_shapes(interface, specs);
    try {
      program_->complete(interface, evaluation);
      set_batch_and_image_size(interface, edits_, [](const Value& input) {
        return layout_of_picture(input.shape()).value_or(ImageLayout::ChannelsFirst);
      });
      name_dynamic_dimensions(interface);
      Model model = evaluate(evaluation);
      for (const auto& [name, literal] : inner_pins) pin_tensor(*model.graph, name, literal);
      if (!edits_.inputs.empty() || !edits_.outputs.empty()) choose_inputs(*model.graph, edits_.inputs);
      apply_renames(*model.graph, edits_);
      user.import_domains(model);
      user.report();
      model_ = std::move(model);
    } catch (const Error&) {
      obstacle_ = std::current_exception();
      interface.clear_outputs();
    }
  }

  Model evaluate(const Evaluation& evaluation) const {
    Graph& interface = *model_.graph;
    Resizing resizing = resizing_of(stated_inputs_, input_types(interface), edits_);
    resizing.is_specialised = program_->is_specialised();
    const auto evaluate_at = [&](const std::vector<Type>& inputs) {
      set_input_types(interface, inputs);
      return program_->evaluate(interface, evaluation);
    };
    return lower_resized(evaluate_at, resizing);
  }

  std::unique_ptr<Program> program_;
  /// Why the program couldn't be evaluated. Its inputs can be inspected all the same.
  std::exception_ptr obstacle_;
};

}  // namespace

std::unique_ptr<Source> program_source(std::unique_ptr<Program> program, const ReadRequest& request) {
  return std::make_unique<ProgramSource>(std::move(program), request);
}

}  // namespace netgraft
