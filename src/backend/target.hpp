// What a format provides so that its files can be written. docs/adding-a-format.md walks through one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/legalize.hpp"
#include "backend/own_precision.hpp"
#include "frontend/edits.hpp"
#include "passes/optimize.hpp"
#include "passes/quantize/integer_form.hpp"
#include "support/options.hpp"
#include "workers/runner.hpp"

namespace netgraft {

/// What the passes must make of a model before a target gets it.
struct Needs {
  std::optional<int> opset;
  /// Unless the user asks for an exact one.
  int lowest_opset = 0;
  bool known_ranks = false;
  bool frozen_weights = false;
  /// Whether attentions, RMS norms and rotary embeddings become the standard operators, where the opset has those.
  bool standard_blocks = false;
  /// Whether the opset must be one in which layers take the lower precision.
  bool opset_for_precision = false;
  IntegerForm integer_form = IntegerForm::Portable;
  /// Those that the result is tuned for, which generated data then gets.
  std::vector<TensorSpec> data_shapes;
};

using NamedTypes = std::vector<std::pair<std::string, Type>>;

/// What a conversion says of its result, besides the file's name and size.
struct Summary {
  /// "opset 18, 120 nodes"
  std::string headline;
  NamedTypes inputs;
  NamedTypes outputs;
  /// Indented lines.
  std::string notes;
  /// The last line, unless the result was checked. It may be empty.
  std::string unchecked = "Its values were not compared with the source's; --check does that.";
  /// A JSON object with further fields of the report.
  std::string fields = "{}";
};

/// Nodes that are written, but that some way of running the result doesn't take.
struct Caveats {
  /// For JSON, and to follow the word "nodes".
  std::string_view key;
  std::string_view title;
  Refusals nodes;
};

/// Has the model's interface, and `what` and the number of nodes for a headline.
Summary summary_of(const Model& model, std::string_view what);

/// A target with its options taken, for one result. The methods are called in this order.
class TargetWriter {
 public:
  virtual ~TargetWriter() = default;

  /// How to simplify between the steps of legalize(). Nothing if the user wants no simplifying.
  std::optional<OptimizeOptions> simplification = OptimizeOptions();

  virtual Needs needs() const { return {}; }
  /// Tells the OutputTransaction of files besides `output`, and starts what must not fail after the work is done.
  virtual void prepare(const Path& /*output*/, const Strings& /*pythons*/) {}
  /// In place of prepare(), when nothing will be written.
  virtual void prepare_to_inspect(const Strings& /*pythons*/) {}
  /// What the target refuses in an inferred model as it stands, if legalize() can leave such a model.
  virtual Refusals objections(const Model& /*model*/) const { return {}; }
  /// Rewrites an inferred model. Returns all that was in the way, and whether it still is.
  virtual Refusals legalize(Model& /*model*/) { return {}; }
  /// For a target that has its own precisions. Returns the error of 8 bits, if that was measured.
  virtual std::optional<double> lower_precision(Model& /*model*/, const OwnPrecision& /*precision*/) {
    return std::nullopt;
  }
  /// Of a model that is legalised.
  virtual std::vector<Caveats> caveats(const Model& /*model*/) const { return {}; }
  /// Through the OutputTransaction. Returns the size. `source_format` is a frontend's name.
  virtual uint64_t write(Model& model, const Path& output, std::string_view source_format) = 0;
  /// Runs what was written, for --check. `model` is the last form of it in the IR's operators. Null has the result read
  /// back as a source.
  virtual std::unique_ptr<Runner> runner(const Model& /*model*/, const Path& /*output*/,
                                         const Strings& /*pythons*/) const {
    return nullptr;
  }
  /// Of the model that write() had.
  virtual Summary summary(const Model& model) const = 0;

  /// For a source that is no model, but a script that only this target understands.
  virtual bool runs_script(const Path& /*source*/) const { return false; }
  virtual uint64_t write_from_script(const Path& /*script*/) { return 0; }
};

struct Target {
  /// As --to takes them. The alias may be empty.
  std::string_view name;
  std::string_view alias;
  /// For people.
  std::string_view title;
  /// Those that choose it, with their dots.
  std::vector<std::string_view> extensions;
  /// Those that decide what it refuses, which `inspect` takes too, and the others.
  OptionRows legalizing_options;
  OptionRows options;
  /// Throws UsageError for values that make no sense.
  std::unique_ptr<TargetWriter> (*open)(const OptionValues& options);
  /// The IR's operators that it takes, sorted. Null if there is no such list.
  Strings (*operators)() = nullptr;
  /// If so, legalize() comes last and leaves the IR's operators behind, and a refusal stops the conversion. Options for
  /// opsets and custom nodes then don't apply, nor do lower precisions unless it has its own. Otherwise it comes before
  /// the precision is lowered.
  bool has_own_operators = false;
  bool has_own_precisions = false;
  /// For a target that writes another's files, made for one runtime: the name of that other. `convert --target` takes
  /// these.
  std::string_view variant_of;

  std::string_view file_format() const { return variant_of.empty() ? name : variant_of; }
};

}  // namespace netgraft
