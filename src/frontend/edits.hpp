// What a user asks of a source.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frontend/user_translator.hpp"
#include "ir/model.hpp"
#include "platform/file_range.hpp"

namespace netgraft {

using NamePairs = std::vector<std::pair<std::string, std::string>>;

/// A tensor as the command line describes it. What is missing, or `auto`, is to be worked out.
struct TensorSpec {
  /// Empty means "by position".
  std::string name;
  std::optional<Shape> shape;
  std::optional<DType> dtype;
};

/// What is to stay as it is when input sizes change, since the user knows that it holds for the new ones.
struct KeptConstants {
  bool all = false;
  /// The names of nodes, operators or outputs.
  Strings nodes;

  /// No name stands for all.
  void add(const std::string& name) {
    if (name.empty()) {
      all = true;
    } else {
      nodes.push_back(name);
    }
  }
};

struct InterfaceEdits {
  Strings inputs;
  Strings outputs;
  /// Names and literals, for pin_tensor().
  NamePairs pinned;
  std::vector<TensorSpec> input_shapes;
  std::optional<Dim> batch_size;
  std::optional<Dim> input_size;
  KeptConstants kept_constants;
  NamePairs renames;
  /// New names for all inputs, or all outputs, by position.
  Strings input_names;
  Strings output_names;

  /// The tensors that inputs or constants replace.
  Strings cut_points() const {
    Strings names = inputs;
    for (const auto& [name, literal] : pinned) names.push_back(name);
    return names;
  }
};

struct CustomOperators {
  std::vector<Path> libraries;
  std::vector<UserTranslator> translators;
  bool keep_unsupported = false;
};

/// What a source must know of the steps after it.
struct Translation {
  CustomOperators operators;
  /// What the result will most likely have, which translators may ask.
  int target_opset = kLoweringOpset;
  /// Whether weights that the file lists as inputs become constants.
  bool freezes_weights = false;
  bool is_simplified = false;
  /// Whether any pass will rely on the types of values.
  bool is_rewritten = false;
};

}  // namespace netgraft
