#include "surgery/interface.hpp"

#include <algorithm>
#include <array>

#include "ir/edit.hpp"
#include "onnx/extras.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

Value* input_named(const Graph& graph, std::string_view name) {
  auto found = std::ranges::find(graph.inputs(), name, &Value::name);
  if (found == graph.inputs().end()) {
    found = std::ranges::find_if(graph.inputs(), [&](const Value* input) { return goes_by(input->name, name); });
  }
  require(found != graph.inputs().end(), "there is no input '{}'; the inputs are {}", name,
          quoted_list(names_of(required_inputs(graph))));
  return *found;
}

void drop_inputs(Graph& graph, const auto& is_dropped) {
  Values kept = graph.inputs();
  std::erase_if(kept, is_dropped);
  graph.retain_inputs(kept);
}

}  // namespace

Strings names_of(const Values& values) {
  Strings names;
  for (const Value* value : values) names.push_back(value->name);
  return names;
}

Values required_inputs(const Graph& graph) {
  Values inputs = graph.inputs();
  std::erase_if(inputs, [](const Value* input) { return has_initializer(*input); });
  return inputs;
}

TensorNames::TensorNames(const Graph& graph) {
  for (Value* input : graph.inputs()) values_.emplace(input->name, input);
  for (size_t i = 0; i < graph.outputs().size(); ++i) values_.emplace(graph.output_info(i).name, graph.outputs()[i]);
  for (const Node* node = graph.first(); node != nullptr; node = node->next()) {
    for (Value* output : node->outputs()) values_.emplace(output->name, output);
  }
  for (Value* constant : graph.constants()) values_.emplace(constant->name, constant);
  values_.erase("");
}

Value* TensorNames::find(std::string_view name) const {
  for (const std::string& spelling : {std::string(name), fmt::format("{}:0", name)}) {
    if (const auto found = values_.find(spelling); found != values_.end()) return found->second;
  }
  Strings names;
  for (const auto& [known, value] : values_) names.push_back(known);
  std::ranges::sort(names);
  const Strings nearest = nearest_names(name, names);
  fail("there is no tensor '{}'; {}", name,
       nearest.empty() ? "`netgraft inspect --show layers` lists them"
                       : "the nearest names are " + quoted_list(nearest));
}

void choose_outputs(Graph& graph, const Strings& names) {
  const TensorNames tensors(graph);
  std::vector<std::pair<Value*, GraphOutput>> chosen;
  for (const std::string& name : names) {
    Value* value = tensors.find(name);
    GraphOutput info{.name = value->name, .extras = value->extras};
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      if (goes_by(graph.output_info(i).name, name)) info = graph.output_info(i);
    }
    const auto same_name = [&](const auto& other) { return other.second.name == info.name; };
    if (std::ranges::none_of(chosen, same_name)) chosen.emplace_back(value, std::move(info));
  }
  graph.clear_outputs();
  for (auto& [value, info] : chosen) graph.add_output(value, std::move(info));
}

void choose_inputs(Graph& graph, const Strings& names) {
  const TensorNames tensors(graph);
  Values chosen;
  std::unordered_map<const Value*, Value*> stand_ins;
  for (const std::string& name : names) {
    Value* value = tensors.find(name);
    Value*& input = stand_ins[value];
    if (input != nullptr) continue;
    input = value->is_input() ? value : graph.add_input(value->name, value->type);
    value->replace_uses_with(input);
    chosen.push_back(input);
  }
  erase_dead_code(graph);
  const size_t named = chosen.size();
  for (Value* input : graph.inputs()) {
    if (!input->is_used() || std::ranges::contains(std::span(chosen).first(named), input)) continue;
    if (named > 0 && !input->default_value)
      log::warning("The outputs need '{}' too, so it stays an input", input->name);
    chosen.push_back(input);
  }
  graph.retain_inputs(chosen);
}

void pin_tensor(Graph& graph, std::string_view name, std::string_view literal) {
  Value* value = TensorNames(graph).find(name);
  Tensor content = in_context([&] { return fmt::format("'{}' can't be set to {}", name, literal); },
                              [&] { return parse_literal(literal, value->type); });
  value->replace_uses_with(graph.add_constant(std::move(content), std::exchange(value->name, "")));
  drop_inputs(graph, [&](const Value* input) { return input == value; });
}

void set_input_shapes(Graph& graph, const std::vector<TensorSpec>& specs) {
  const Values positional = required_inputs(graph);
  size_t position = 0;
  for (const TensorSpec& spec : specs) {
    require(!spec.name.empty() || position < positional.size(), "there are more shapes than inputs, which are {}",
            quoted_list(names_of(positional)));
    Value& input = *(spec.name.empty() ? positional[position++] : input_named(graph, spec.name));
    if (spec.dtype) input.type.dtype = *spec.dtype;
    if (!spec.shape) continue;
    require(!input.has_rank() || input.shape().size() == spec.shape->size(),
            "the input '{}' is {}, so it can't have the shape {}", input.name, input.type.to_string(),
            to_string(*spec.shape));
    input.type.shape = spec.shape;
  }
}

void set_batch_size(Graph& graph, Dim size) {
  Values batched = required_inputs(graph);
  std::erase_if(batched, [](const Value* input) {
    return !input->type.is_tensor() || (input->has_rank() && input->rank() == 0);
  });
  for (const Value* input : batched) {
    require(input->has_rank(), "the rank of the input '{}' is unknown; give its shape with --input-shapes",
            input->name);
  }
  require(!batched.empty(), "no input has a batch axis");
  // The batch is open in some inputs, or else as large as in the first. Other inputs, such as a table, have none.
  const bool any_open = std::ranges::any_of(batched, [](const Value* input) { return !input->dim(0).is_constant(); });
  const Dim first = batched[0]->dim(0);
  for (Value* input : batched) {
    if (any_open ? !input->dim(0).is_constant() : input->dim(0) == first) {
      input->type.shape->front() = size;
    } else {
      log::warning("The input '{}' keeps its shape {}: its first size isn't the batch's", input->name,
                   to_string(input->shape()));
    }
  }
}

void rename_interface(Graph& graph, const std::vector<std::pair<std::string, std::string>>& renames) {
  if (renames.empty()) return;
  std::vector<std::string*> slots;
  for (Value* input : graph.inputs()) slots.push_back(&input->name);
  for (size_t i = 0; i < graph.outputs().size(); ++i) slots.push_back(&graph.output_info(i).name);
  Strings before;
  for (const std::string* slot : slots) before.push_back(*slot);
  std::vector<bool> renamed(slots.size());
  for (const auto& [from, to] : renames) {
    // An input and an output may share a name. Then the output is meant first, and the input the second time.
    size_t i = slots.size();
    while (i > 0 && (renamed[i - 1] || !goes_by(before[i - 1], from))) --i;
    require(i > 0, "there is no input or output '{}' to rename; there are {}", from, quoted_list(before));
    *slots[i - 1] = to;
    renamed[i - 1] = true;
  }
}

}  // namespace netgraft
