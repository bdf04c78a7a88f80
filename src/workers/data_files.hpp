// Files of inputs and of outputs: Polygraphy's JSON, .npy and .npz.
#pragma once

#include <string>
#include <vector>

#include "runtime/session.hpp"

namespace netgraft {

/// One set for each iteration. The tensor of a .npy is named after the file.
std::vector<NamedTensors> read_tensor_file(const Path& path);
void write_input_file(const Path& path, const std::vector<NamedTensors>& sets);

struct SavedRun {
  std::string runner;
  /// For each iteration. The times may be missing.
  std::vector<NamedTensors> outputs;
  Reals seconds;
};
std::vector<SavedRun> read_output_file(const Path& path);
void write_output_file(const Path& path, const SavedRun& run);

}  // namespace netgraft
