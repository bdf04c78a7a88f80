// Dataflow control flow has no nesting: a node runs when its inputs arrive. This works the nesting out.
#pragma once

#include <deque>
#include <map>
#include <tuple>
#include <unordered_map>

#include "formats/tensorflow/read/program.hpp"

namespace netgraft::tensorflow {

/// A loop, or one side of a fork. Null stands for what always runs.
struct Scope {
  const Scope* parent = nullptr;
  /// What is switched on. A loop whose LoopCond was stripped has none.
  std::optional<Endpoint> predicate;
  /// Side 0 of the same fork, or null for a loop.
  const Scope* fork = nullptr;
  /// The output of the Switch: 0 for false and 1 for true, or the index.
  int side = 0;
  bool is_indexed = false;

  bool is_loop() const { return fork == nullptr; }
};

int depth_of(const Scope* scope);

class Scopes {
 public:
  explicit Scopes(Program& program) : program_(program) {}

  const Scope* of_node(Endpoint node);
  /// The outputs of a Switch are deeper than the node.
  const Scope* of_tensor(Endpoint tensor);

  /// The outermost condition that must have the value `side` for the node to run, if that is a bool.
  struct Guard {
    Endpoint predicate;
    bool side;
  };
  std::optional<Guard> guard_of(Endpoint node);

 private:
  void analyse(Frame& frame, std::vector<const Scope*>& scopes);
  const Scope* place(Endpoint node, const Scope* root, bool& moved_a_loop);
  const Scope* side_of(const Scope* parent, Endpoint predicate, int side, bool is_indexed);

  Program& program_;
  std::deque<Scope> storage_;
  std::unordered_map<const Frame*, std::vector<const Scope*>> scopes_;
  std::map<std::pair<const Frame*, std::string>, Scope*> loops_;
  std::map<std::tuple<const Scope*, Endpoint, int>, const Scope*> sides_;
};

/// The input through which a loop's Merge gets the value for the next iteration.
std::optional<int> back_edge_of(const Program& program, Endpoint node);

}  // namespace netgraft::tensorflow
