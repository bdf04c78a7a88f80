#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/tensorflow/read/assignments.hpp"
#include "formats/tensorflow/read/dataflow.hpp"
#include "formats/tensorflow/read/startup.hpp"
#include "formats/tensorflow/read/tables.hpp"
#include "formats/tensorflow/read/variables.hpp"
#include "ir/graph.hpp"

namespace netgraft::tensorflow {

/// Builds the IR for the tensors that are asked for, and for nothing else. Calls are inlined, and constants and
/// variables become constants.
class Importer {
 public:
  Importer(Program& program, Variables& variables, Startup& startup, Tables& tables, Graph& graph);

  /// Makes a tensor of the main graph an input. Call it before value_of().
  void feed(Endpoint tensor, const std::string& name, Type type);
  /// Finds the variables that running `outputs` would change. Call it before value_of().
  void plan(const std::vector<Endpoint>& outputs);
  Value* value_of(Endpoint tensor);
  /// Makes inputs and outputs of those variables, nests dataflow control flow, and puts the placeholders in the file's
  /// order.
  void finish(bool freezes_state);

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

  std::vector<Endpoint> sources_of(Endpoint at);
  /// Adds the Merges whose loops it leaves open.
  Value* import_up_to(Endpoint tensor, std::vector<Endpoint>& open_loops);
  void import(Endpoint at, const Values& inputs);
  Value* import_placeholder(Endpoint at);
  Value* import_batch(Endpoint tensor);
  Value* import_variable(Endpoint at, const Values& assigned);
  void import_table(Endpoint at);
  Node& add_node(Endpoint at, Values inputs);
  Graph& import_region(Endpoint at, Graph& region, const std::string& function, const Values& arguments);
  void import_branching(Endpoint at, const Values& inputs);
  void import_merge(Endpoint at, const Values& inputs);
  std::vector<int> inputs_by_side(Endpoint merge);
  void mark_written(Endpoint write);
  Values publish_state();
  Values import_loop(Endpoint at, const Values& inputs);

  Program& program_;
  Variables& variables_;
  Startup& startup_;
  Tables& tables_;
  Graph& graph_;
  Scopes scopes_;
  Dataflow dataflow_;
  std::vector<Endpoint> writes_;
  Assignments assignments_;
  std::unordered_map<const Frame*, FrameState> frames_;
  std::map<Endpoint, Value*> fed_;
  Values signature_inputs_;
  std::map<Endpoint, Value*> placeholders_;
  int open_tables_ = 0;
};

}  // namespace netgraft::tensorflow
