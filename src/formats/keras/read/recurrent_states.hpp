// The states of recurrent layers with stateful=True, as inputs and outputs of the model.
#pragma once

#include <set>

#include "formats/keras/read/arguments.hpp"
#include "frontend/state.hpp"

namespace netgraft::keras {

class RecurrentStates {
 public:
  RecurrentStates(Graph& graph, bool are_frozen) : graph_(graph), are_frozen_(are_frozen) {}

  /// Gives a stateful layer new inputs of the graph as its initial states, and returns those.
  Values feed(const Layer& layer, const std::string& name, Arguments& arguments);
  void feed_back(Value* state, Value* next) { updates_.emplace_back(state, next); }
  /// Adds the outputs.
  std::vector<State> publish();

 private:
  Graph& graph_;
  bool are_frozen_;
  std::set<const Layer*> called_;
  std::vector<std::pair<Value*, Value*>> updates_;
};

}  // namespace netgraft::keras
