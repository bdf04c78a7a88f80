// `surgeon`: one edit of a model in the native format, and no other change.
#pragma once

#include <variant>

#include "driver/job.hpp"
#include "surgery/edits.hpp"
#include "workers/inputs/inputs.hpp"

namespace netgraft {

struct Merging : Merger {
  Path second;
};
struct Pruning {};
struct Stripping {
  /// A file of the initializers to keep, one name a line. It may be empty.
  Path exclude_list;
};
struct Reconstruction {
  /// The model that was stripped. Without it the weights are made up.
  Path donor;
};

struct EditRequest {
  Path input;
  Path output;
  /// Those of the native format.
  OptionValues read_options;
  OptionValues write_options;
  std::variant<Extraction, Insertion, Removal, Merging, Sanitizing, Pruning, Stripping, Reconstruction> edit;
  /// Whether all shapes are inferred and stored.
  bool infers = false;
  bool makes_half = false;
  /// For an edit that finds shapes by running the model.
  InputOptions data;
};

/// Writes the result through the OutputTransaction, and commits it.
Report edit(const EditRequest& request);

}  // namespace netgraft
