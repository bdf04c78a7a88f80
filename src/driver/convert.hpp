#pragma once

#include "check/comparison.hpp"
#include "driver/job.hpp"
#include "driver/pipeline.hpp"

namespace netgraft {

struct ConvertRequest {
  SourceRequest source;
  GraphOptions graph;
  Path output;
  /// A target's name. Empty to go by the output's extension.
  std::string target;
  /// The name of a variant of that target, or empty.
  std::string runtime;
  OptionValues target_options;
  /// For the check, for calibrating, and for measuring what 16 bits can hold.
  InputOptions data;
  bool checks = false;
  CompareOptions comparing;
};

void add_options(OptionTable& table, ConvertRequest& request);

/// Writes the result through the OutputTransaction, and commits it. One that fails its check replaces nothing.
Report convert(const ConvertRequest& request);
/// For a caller that has read the source already.
Report convert(const ConvertRequest& request, OpenSource opened);

}  // namespace netgraft
