// What a model keeps between calls: resource variables, variable tensors and hash tables.
#pragma once

#include <deque>
#include <map>

#include "frontend/state.hpp"

namespace netgraft::tflite {

/// Its values belong to the main graph.
struct Variable {
  std::string name;
  /// What loading the model leaves in it. It may be null. A table has its keys here.
  Value* initial = nullptr;
  Value* table_values = nullptr;
  /// What the last write of this call has left, or null.
  Value* written = nullptr;
  /// Stands for what it holds when a call starts, until it is known whether that is an input.
  Value* at_start = nullptr;
  /// Its attributes tell what the integers stand for.
  Attributes notes;
};

class Variables {
 public:
  explicit Variables(Graph& graph) : graph_(graph) {}

  /// One for each key, which is made if need be.
  Variable& find(const std::string& key, const std::string& name);
  /// What it holds now. `type` is that of the tensor which gets it.
  Value* read(Variable& variable, const Type& type, const Attributes& notes);
  /// Those that a call both reads and writes become inputs and outputs, unless the state is frozen.
  std::vector<State> finish(bool freezes_state);

 private:
  Graph& graph_;
  std::deque<Variable> variables_;
  std::map<std::string, Variable*> by_key_;
};

}  // namespace netgraft::tflite
