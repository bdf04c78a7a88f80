// What the two kinds of archive have in common.
#pragma once

#include "formats/torch/read/extra_files.hpp"
#include "formats/torch/read/machine.hpp"
#include "formats/torch/read/storage.hpp"
#include "frontend/program.hpp"

namespace netgraft::torch {

/// What becomes of a model that was saved in training mode.
enum class TrainingMode : uint8_t {
  Undecided,  ///< It is refused if the mode changes what it computes.
  Eval,
  Keep,
};

struct Input {
  std::string name;
  Type type;
  /// Whether the program takes it as a Python number.
  bool is_number = false;
};

class Module {
 public:
  /// Takes one datum for each input.
  using Forward = std::function<Datum(const Data&)>;

  virtual ~Module() = default;
  /// Puts the weights into the machine's graph. The result may be called several times, while the machine lives.
  virtual Forward load(Machine& machine) const = 0;
  /// Throws if the code doesn't hold for inputs of these element types.
  virtual void check(const Values& /*arguments*/) const {}

  /// With containers flattened.
  std::vector<Input> inputs;
  Metadata metadata;
  /// See Program::is_specialised().
  bool is_specialised = false;
};

std::unique_ptr<Module> open_script(const Folder& folder, const ReadRequest& request);
/// Null if the archive is none of torch.export's.
std::unique_ptr<Module> open_exported(const ZipArchive& archive, const ReadRequest& request);
std::unique_ptr<Program> program_of(std::unique_ptr<Module> module, TrainingMode training_mode);

/// The data to call the module with, for the outputs of an interface.
Data arguments_for(const Module& module, Machine& machine, const Values& values);
/// Makes the inputs of `interface` in `graph`, and returns the module's arguments there.
Values copy_interface(const Graph& interface, Graph& graph);
/// See Program::complete().
void infer_inputs_from_use(const Module& module, Graph& interface, const Evaluation& evaluation);

}  // namespace netgraft::torch
