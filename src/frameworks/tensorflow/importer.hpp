#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "frameworks/tensorflow/program.hpp"
#include "frameworks/tensorflow/variables.hpp"
#include "ir/graph.hpp"

namespace netgraft::tensorflow {

/// Builds the IR for the tensors that are asked for, and for nothing else. Calls are inlined, and constants and
/// variables become constants.
class Importer {
 public:
  Importer(Program& program, Variables& variables, Graph& graph);

  /// Makes a tensor of the main graph an input. Call it before value_of().
  void feed(Endpoint tensor, const std::string& name, Type type);
  Value* value_of(Endpoint tensor);
  /// Puts the placeholders in the file's order, and marks the variables that running `outputs` would change.
  void finish(const std::vector<Endpoint>& outputs);

 private:
  struct Imported {
    bool entered = false;
    bool done = false;
    /// Outputs are added to the node as they are asked for, since only the operator's definition tells their number.
    Node* node = nullptr;
    Values values;
  };
  struct FrameState {
    Graph* graph = nullptr;
    Values arguments;
    std::vector<Imported> nodes;
  };

  FrameState& state_of(const Frame& frame);
  Imported& state_of(Endpoint node) { return state_of(*node.frame).nodes[node.node]; }
  Endpoint followed(Endpoint tensor);
  bool is_given(Endpoint tensor) const { return tensor.node < 0 || fed_.contains(tensor); }
  Value* imported_value(Endpoint tensor);

  void import(Endpoint at, const Values& inputs);
  Value* import_placeholder(Endpoint at);
  Value* import_variable(Endpoint at);
  Node& add_node(Endpoint at, Values inputs);
  Graph& import_region(Endpoint at, Node& node, const std::string& attribute, const Values& captured, size_t inputs);
  Values import_loop(Endpoint at, const Values& inputs);

  Program& program_;
  Variables& variables_;
  Graph& graph_;
  std::unordered_map<const Frame*, FrameState> frames_;
  std::map<Endpoint, Value*> fed_;
  Values signature_inputs_;
  std::map<Endpoint, Value*> placeholders_;
};

}  // namespace netgraft::tensorflow
