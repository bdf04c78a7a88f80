// Runs PyTorch's operators on data: what is known is computed, and the rest is emitted as ONNX.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "formats/torch/read/call.hpp"
#include "frontend/frontend.hpp"
#include "frontend/program.hpp"

namespace netgraft::torch {

/// The program has raised an exception. It is no Error, because the branch that raises is simply left out.
struct Raised {
  std::string message;
};

/// A tensor that is a window on another: the call that took it, which is repeated once the root has changed.
struct View {
  Cell* root;
  std::string op;
  const Overload* overload;
  /// The first is the operand.
  Data arguments;
  size_t index;
  size_t expected_results;
  PutBack put_back;
};

inline Cell* root_of(Cell* tensor) { return tensor->view ? tensor->view->root : tensor; }

/// One call in the program.
struct Site {
  /// As in "aten::add_".
  std::string op;
  /// Empty to have one made from the module's path.
  std::string name;
  /// What the file says of the results. Only unknown operators need it.
  std::vector<Type> results{Type()};

  std::string describe() const { return fmt::format("node '{}' ({})", name, op); }
};

/// Something that must be true for the program to hold, and that is known only at run time.
struct Condition {
  std::string text;
  /// A bool scalar.
  Value* holds;
};

class Machine {
 public:
  Machine(Graph& graph, const Evaluation& options);

  Heap heap;
  Builder builder;
  const Evaluation& evaluation;
  /// Of the module whose code is running.
  std::string path;
  /// In a .pt2, the classes of the modules that the current call was made in, as the file lists them.
  std::string called_by;
  /// Old archives have older meanings of a few operators.
  int64_t operator_version = INT64_MAX;
  /// Whether the program runs as it was saved, and not as after eval().
  bool keeps_training = false;
  /// Whether the running code may have the training mode baked in, as the arguments of its calls.
  bool has_baked_mode = false;
  /// Whether the program has done something that it would not with keeps_training.
  bool has_left_training = false;
  /// How many results the code takes from the current call.
  size_t expected_results = 1;
  /// Whether the code is torch.export's, which takes free sizes to be more than 1, and has Python's own arithmetic.
  bool is_exported = false;
  /// Whether the program widens weights that are stored as integers, which are then to stay so.
  bool has_integer_weights = false;
  /// Sees each call before its translator does.
  std::function<void(Call&)> observer;

  Datum call(const Site& site, Arguments arguments);
  /// For the parts of an operator, which take its name.
  Datum call(std::string_view op, Data arguments) { return dispatch(std::string(op), {std::move(arguments)}, {}); }
  Datum call_with(const std::string& op, Arguments arguments) { return dispatch(op, std::move(arguments), {}); }

  Datum tensor(Value* value, Layout layout = Layout::Unknown);
  Value* read(const Datum& tensor);
  /// The value must have the tensor's type. Every view of the same memory sees it.
  void write(const Datum& tensor, Value* value);

  /// Whether a call's `training` argument counts, given keeps_training and has_baked_mode.
  bool trains(bool requested);
  /// Logs each text once, after the name of the current call.
  void warn(const std::string& text);
  std::vector<std::string> warnings;

  /// Those that the root graph is to check.
  std::vector<Condition> conditions;

  /// Before each run of the program.
  void restart();
  /// The tensors among evaluation.outputs that have been computed, and the names of all.
  std::map<std::string, Value*> reached;
  Strings tensor_names;
  /// A node for each call of an operator that has no translator.
  Graph unknown_calls;

 private:
  Datum dispatch(const std::string& op, Arguments arguments, const std::vector<Type>& results);
  Datum in_place(const std::string& op, const Arguments& arguments, const std::vector<Type>& results);
  std::optional<Datum> on_complex_parts(const std::string& op, const Arguments& arguments);
  Datum run(const std::string& op, const Overload& overload, Data arguments);
  Datum view_of(const std::string& op, const Overload& overload, Call& call, Value* value, size_t index);
  Datum unknown(const std::string& op, const Arguments& arguments, const std::vector<Type>& results);
  bool is_user_defined(const std::string& op) const;
  Value* replay(const View& view, Value* operand);
  Value* put_back(const View& view, Value* part);
  void store(const Datum& target, const Datum& result);
  void name_results(Datum& result, const std::string& name);
  std::string current_call() const;

  Graph& root_;
  std::unordered_map<std::string, int> name_counts_;
  std::map<std::string, Value*> cut_inputs_;
  std::set<std::string> warned_;
};

/// A number as a scalar of that type.
Value* number_as(Builder& b, const Datum& number, DType dtype);

}  // namespace netgraft::torch
