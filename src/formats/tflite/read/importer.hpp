// Makes one graph of a subgraph and those that it calls. Branches and loops become regions, and the rest is inlined.
#pragma once

#include "formats/tflite/read/file.hpp"
#include "formats/tflite/read/variables.hpp"

namespace netgraft::tflite {

struct ImportSettings {
  bool dequantizes = false;
  bool freezes_state = false;
};

struct Imported {
  std::vector<State> states;
  bool has_float16_weights = false;
  /// Whether an operator has integer weights and float activations.
  bool has_dynamic_ranges = false;
};

/// The inputs and outputs have the tensors' names, and those of the state follow them.
Imported import_subgraph(const File& file, int64_t index, const ImportSettings& settings, Graph& graph);

}  // namespace netgraft::tflite
