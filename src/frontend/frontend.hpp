// What a format provides so that its files can be read. docs/adding-a-format.md walks through one.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/edits.hpp"
#include "support/options.hpp"

namespace netgraft {

class OperatorTable;

/// By their roles, which a format's worker knows.
using Files = std::map<std::string, Path>;

/// A file that goes beside the result, such as a tokenizer's.
struct SideFile {
  /// Within the result's folder.
  Path name;
  Bytes content;
};

/// What a reader learns besides the model.
struct Findings {
  Files files;
  /// Where a signature names them: the key of each input and output, and the name of its tensor.
  NamePairs input_keys;
  NamePairs output_keys;
  /// Where --outputs chose others of a program: the names of its own results, in order.
  Strings own_outputs;
  /// For a model that becomes several files: their names, which --signature takes. The source is the first of them.
  Strings parts;
  /// It gets the result's file name and the name of its target. It may be empty.
  std::function<std::vector<SideFile>(const Path& result, std::string_view target)> side_files;
  /// For a model that random inputs would test badly: a value for each input of the source once that is cut, in sets
  /// that count from 0. It may be empty.
  std::function<std::vector<Tensor>(const Graph& interface, size_t set)> sample_inputs;
  /// Whether its framework rounds activations to 8 bits as it runs, where the translation keeps floats.
  bool rounds_activations = false;
};

struct ReadRequest {
  Path path;
  /// Those of the frontend's own options that were given.
  OptionValues options;
  /// The tensors that will become the outputs, if the user chose any, and the others that the user named. The source
  /// does the cutting: a reader that skips what the model's own outputs don't need has only to deliver these too.
  Strings outputs;
  Strings also_named;
  /// The inputs whose shapes were given by name, and how many were given by position.
  Strings shaped;
  size_t positional_shapes = 0;
  /// Paddle 2 operators that are to stay as saved. The attributes `_input_slots` and `_output_slots` name the slot of
  /// each operand and result.
  Strings slotted_operators;
  /// Those that the user has offered for running a framework.
  Strings pythons;
  /// Whether the model is only to be shown. Where its outputs are unclear, all likely ones then serve.
  bool is_for_listing = false;
  std::shared_ptr<Findings> findings = std::make_shared<Findings>();

  /// Options that mean the same in each format that has them.
  Path weights() const { return options.last("--weights").value_or(""); }
  std::optional<std::string> signature() const { return options.last("--signature"); }
  bool makes_up_weights() const { return options.has("--random-weights"); }
  bool freezes_state() const { return options.has("--freeze-state"); }

  void note_file(const std::string& role, const Path& file) const { findings->files[role] = file; }
};

/// A model that has been read. It is cut once, and then lowered once. src/sources has the usual kinds.
class Source {
 public:
  Source(Model model, ReadRequest request) : model_(std::move(model)), request_(std::move(request)) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// Its graph has the inputs and outputs as they stand, and whatever nodes the kind of source has so far.
  Model& interface() { return model_; }
  /// Gives it the interface that the user asks for.
  void cut(InterfaceEdits edits, Translation translation) {
    edits_ = std::move(edits);
    translation_ = std::move(translation);
    is_cut_ = true;
    apply_edits();
  }
  /// An inferred model in the IR's own operators.
  virtual Model lower() = 0;
  /// Gets the simplified model that is about to be written as ONNX, to store numbers in the types that suit that best.
  virtual void choose_storage(Model& /*model*/) const {}
  /// A copy with the source's operators, to be looked at.
  virtual Model outline() const = 0;
  /// The types that the source's framework wants for the inputs, as far as they are known.
  virtual std::vector<Type> stated_inputs() const { return stated_inputs_; }
  /// Whether its framework may take another batch than the stated one.
  virtual bool may_take_any_batch() const { return false; }

  bool is_cut() const { return is_cut_; }
  const ReadRequest& request() const { return request_; }
  /// Once it is cut, names that were given by position are among the renames.
  const InterfaceEdits& edits() const { return edits_; }

 protected:
  virtual void apply_edits() = 0;

  Model model_;
  ReadRequest request_;
  InterfaceEdits edits_;
  Translation translation_;
  /// Before the user changed any.
  std::vector<Type> stated_inputs_;

 private:
  bool is_cut_ = false;
};

/// What a frontend makes of a path.
struct Recognition {
  bool is_mine = false;
  /// For a file of the format that can't be converted. It is told if no other frontend takes the file.
  std::string_view obstacle;
};

struct Frontend {
  /// As --from takes them. The alias may be empty.
  std::string_view name;
  std::string_view alias;
  /// For people.
  std::string_view title;
  OptionRows options;
  /// Judges by content. The path may be a folder, and needn't exist, as some formats name a model by a prefix.
  Recognition (*probe)(const Path& path);
  /// Errors give the cause alone; the caller names the model.
  std::unique_ptr<Source> (*open)(const ReadRequest& request);
  /// Null if the files hold the IR's own operators.
  const OperatorTable& (*operators)() = nullptr;
  /// For a format whose files hold no graph: the kinds of model that it builds.
  Strings (*architectures)() = nullptr;
  /// The module of python/netgraft/workers that runs a source for --check. Without one, the result is compared with
  /// the source's translation before any pass.
  std::string_view worker;
  /// Only for the native format, whose files hold the IR as it is: a source for a model in memory.
  std::unique_ptr<Source> (*adopt)(Model model) = nullptr;
  /// Whether its files hold no graph to lower, so that only the worker runs them.
  bool is_compiled = false;

  bool is_native() const { return adopt != nullptr; }
};

}  // namespace netgraft
