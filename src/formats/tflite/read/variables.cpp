#include "formats/tflite/read/variables.hpp"

#include <set>

#include "frontend/refusal.hpp"

namespace netgraft::tflite {

Variable& Variables::find(const std::string& key, const std::string& name) {
  Variable*& found = by_key_[key];
  if (found == nullptr) found = &variables_.emplace_back(name);
  return *found;
}

Value* Variables::read(Variable& variable, const Type& type, const Attributes& notes) {
  if (variable.written != nullptr) return variable.written;
  if (variable.at_start == nullptr) {
    variable.at_start = graph_.add_opaque_constant(variable.name, type);
    variable.notes = notes;
  }
  return variable.at_start;
}

std::vector<State> Variables::finish(bool freezes_state) {
  std::set<std::string> taken;
  for (const Value* input : graph_.inputs()) taken.insert(input->name);
  for (size_t i = 0; i < graph_.outputs().size(); ++i) taken.insert(graph_.output_info(i).name);
  std::vector<State> states;
  for (const Variable& variable : variables_) {
    if (variable.at_start == nullptr) continue;
    if (variable.written == nullptr || freezes_state) {
      require(variable.initial != nullptr, "the variable '{}' is read, but loading the model gives it no value",
              variable.name);
      // It goes before all that read it.
      Node* start = variable.initial->producer() != nullptr ? variable.initial->producer()->next() : graph_.first();
      Node& node = *graph_.add_node("READ_VARIABLE", {variable.initial}, 1, start);
      node.domain = "tflite";
      node.name = variable.name;
      node.attributes = variable.notes;
      variable.at_start->replace_uses_with(node.output());
      continue;
    }
    std::string name = variable.name;
    while (taken.contains(next_state_name(name)) || !taken.insert(name).second) name += "_";
    graph_.add_output(variable.written, {.name = *taken.insert(next_state_name(name)).first});
    variable.at_start->replace_uses_with(graph_.add_input(name, variable.at_start->type));
    states.push_back({name, next_state_name(name), variable.initial});
  }
  return states;
}

}  // namespace netgraft::tflite
