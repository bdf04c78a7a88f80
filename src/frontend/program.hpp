// A source that is code, not a graph.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

class UserOperators;

struct Evaluation {
  int target_opset;
  UserOperators& user;
  bool freeze_state = false;
  /// The tensors to end at, if not the program's own results.
  Strings outputs;
  /// Inner tensors that become inputs, with whatever the user said of their types.
  std::vector<std::pair<std::string, Type>> cut_points;
  /// If there are `outputs`, it gets the names of the program's own results. It may be null.
  Strings* own_outputs = nullptr;
};

/// Code that branches on shapes. It has no graph until its inputs are settled, and is then lowered as it runs.
class Program {
 public:
  virtual ~Program() = default;

  /// A graph with the inputs, typed as far as the file says, and each as an output too. Once the user's edits are
  /// made, those outputs are the program's arguments.
  virtual Model interface() const = 0;
  /// Works out the ranks and element types that are still unknown, or throws.
  virtual void complete(Graph& interface, const Evaluation& evaluation) const = 0;
  /// ONNX at kLoweringOpset. It has the inputs of `interface` first.
  virtual Model evaluate(const Graph& interface, const Evaluation& evaluation) const = 0;
  /// Whether the code holds only for the sizes that the file states as numbers.
  virtual bool is_specialised() const = 0;
};

}  // namespace netgraft
