// What a loader does to a SavedModel once it has restored the variables: it feeds the assets' paths and runs the init
// op.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/tensorflow/read/program.hpp"
#include "formats/tensorflow/read/scopes.hpp"

namespace netgraft::tensorflow {

class Startup {
 public:
  /// Restoring a checkpoint runs no init op. Throws if a SavedModel asks its loader for something unknown.
  Startup(Program& program, const proto::MetaGraph& graph, bool is_saved_model);

  /// The file in assets/ whose path is fed to this tensor.
  std::optional<std::string> asset_at(Endpoint tensor) const;
  /// The wanted nodes that the init op runs, and then those that the graph lists as its tables' initialisers.
  std::vector<Endpoint> initializers(Program::NodeTest is_wanted) const;

  /// A node by which the init op changes the variable.
  std::optional<Endpoint> write_to(Endpoint variable) const;
  /// The tensor that the init op leaves in the variable, if it is the same whenever the model is loaded.
  std::optional<Endpoint> assigned_to(Endpoint variable);

 private:
  bool is_fixed(Endpoint tensor);

  Program& program_;
  Scopes scopes_;
  std::vector<Endpoint> init_op_;
  std::vector<Endpoint> table_initializers_;
  std::map<Endpoint, std::string> assets_;
  std::multimap<Endpoint, Endpoint> writes_;
  /// The tensors that is_fixed() has accepted.
  std::set<Endpoint> fixed_;
};

}  // namespace netgraft::tensorflow
