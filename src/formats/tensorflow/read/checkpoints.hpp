// Finds the files of a TensorFlow 1 checkpoint.
#pragma once

#include <optional>
#include <string>

#include "platform/file_range.hpp"

namespace netgraft::tensorflow {

struct Checkpoint {
  Path graph;
  /// What the names of the bundle's files start with.
  Path prefix;
};

/// Whether `path` is a folder with a checkpoint, or the prefix or a bundle file of one that has its graph.
bool names_checkpoint(const Path& path);
/// `path` is one of those, or the graph's file. `name` chooses among several.
Checkpoint find_checkpoint(const Path& path, const std::optional<std::string>& name);

}  // namespace netgraft::tensorflow
