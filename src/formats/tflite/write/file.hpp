// Writes a graph of TFLite's operators as a FlatBuffer, and streams the weights behind it.
#pragma once

#include "formats/tflite/write/versions.hpp"
#include "ir/model.hpp"
#include "platform/file_range.hpp"

namespace netgraft::tflite {

struct Written {
  uint64_t bytes = 0;
  /// The oldest that loads the file, and the operator that needs it.
  Release runtime;
  std::string newest_operator;
  bool has_offsets = false;
};

/// Gives each tensor of the graph a name of its own. The interface keeps its names.
void name_tensors(Graph& graph);
/// It adds the copies that the format needs to the graph.
Written write_model(Model& model, const Path& path);

}  // namespace netgraft::tflite
