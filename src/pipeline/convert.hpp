#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lowering/user_translator.hpp"
#include "passes/optimize.hpp"
#include "passes/precision.hpp"
#include "pipeline/load.hpp"
#include "surgery/interface.hpp"

namespace netgraft {

using NamePairs = std::vector<std::pair<std::string, std::string>>;

struct ConvertOptions {
  LoadOptions load;

  Strings inputs;
  Strings outputs;
  /// Names and literals, for pin_tensor().
  NamePairs pinned;
  std::vector<TensorSpec> input_shapes;
  std::optional<Dim> batch_size;
  std::optional<Dim> input_size;
  KeptConstants kept_constants;
  NamePairs renames;
  bool channels_first = false;
  /// The same for these inputs and outputs alone, whatever they look like.
  Strings turned;
  /// Told the name of each input and output that those two change.
  std::function<void(const std::string&)> on_turned;
  /// Whether the state that a module keeps between calls is baked in, and not fed.
  bool freeze_state = false;

  std::vector<Path> op_libraries;
  std::vector<UserTranslator> translators;
  bool keep_unsupported = false;

  std::optional<int> opset;
  /// In place of `opset`: the lowest from this one on that fits.
  std::optional<int> first_opset;
  /// Whether weights that an ONNX file lists as inputs become constants.
  bool freeze_weights = false;
  /// For a writer that refuses an unknown rank. ONNX declares a scalar instead.
  bool needs_ranks = false;
  bool optimize = true;
  OptimizeOptions optimization;
  std::optional<PrecisionOptions> precision;
  /// Unless `opset` is given, the result has at least this one.
  int lowest_opset = 0;
  /// Further steps, which may be empty: the target's rewrites, and those on either side of the step to 16 bits.
  using Step = std::function<void(Model&)>;
  Step for_target;
  Step before_precision;
  Step after_precision;

  /// What the file will most likely have, which translators may ask.
  int target_opset() const;
};

/// Loads the model and gives it the interface that the options ask for. A source graph isn't lowered yet.
Source load_and_cut(const ConvertOptions& options);
/// All the rest of the way to an ONNX model that is ready to be written.
Model convert(Source source, const ConvertOptions& options);
/// Both, with errors that name the model.
Model convert_file(const ConvertOptions& options);
/// Runs `work`, and puts the model's name in front of what it throws.
void naming_model(const Path& model, const std::function<void()>& work);

}  // namespace netgraft
