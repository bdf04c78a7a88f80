// What a source framework provides. src/pipeline/load.cpp lists the frontends.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ir/model.hpp"
#include "support/file_range.hpp"

namespace netgraft {

class OperatorTable;
class UserOperators;

/// What becomes of a model that was saved in training mode.
enum class TrainingMode : uint8_t {
  Undecided,  ///< It is refused if the mode changes what it computes.
  Eval,
  Keep,
};

struct ReadRequest {
  Path path;
  /// For formats that keep weights in a file of their own. Empty asks for the usual place.
  Path weights;
  std::optional<std::string> tag;
  std::optional<std::string> signature;
  std::optional<std::string> checkpoint;
  /// The tensors that will become the outputs, if the user chose any, and the others that the user named. The caller
  /// does the cutting: a reader that skips what the model's own outputs don't need has only to deliver these too.
  Strings outputs;
  Strings also_named;
  /// The inputs whose shapes were given by name, and how many were given by position.
  Strings shaped;
  size_t positional_shapes = 0;
  bool random_weights = false;
  TrainingMode training_mode = TrainingMode::Undecided;
  /// Paddle 2 operators that are to stay as saved. The attributes `_input_slots` and `_output_slots` name the slot of
  /// each operand and result.
  Strings slotted_operators;
  /// Whether a SavedModel's inputs and outputs go by the names of their tensors, and not by the signature's.
  bool graph_names = false;
  /// Told of each file that the model is read from, and of its role, for a framework that is to read them too.
  std::function<void(std::string_view role, const Path&)> on_file = [](std::string_view, const Path&) {};
};

struct Evaluation {
  int target_opset;
  UserOperators& user;
  bool freeze_state = false;
  /// The tensors to end at, if not the program's own results.
  Strings outputs;
  /// Inner tensors that become inputs, with whatever the user said of their types.
  std::vector<std::pair<std::string, Type>> cut_points;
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

struct Frontend {
  /// As --from takes it.
  std::string_view name;
  /// Judges by content. The path exists, and may be a folder.
  bool (*recognizes)(const Path& path);
  /// An acyclic graph of source operators with typed inputs, and weights as constants. Values carry the source's
  /// names, and whatever type the file states for them: that is used only if one becomes an input.
  Model (*read)(const ReadRequest& request);
  const OperatorTable& (*operators)();
  /// In place of `read`.
  std::unique_ptr<Program> (*open)(const ReadRequest& request) = nullptr;
  /// Removes what can never run, once the graph is cut and pinned, so that it needn't be supported.
  void (*settle)(Graph& graph) = nullptr;
};

}  // namespace netgraft
