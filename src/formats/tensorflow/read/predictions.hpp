// Finds the prediction in a graph that also trains the network.
#pragma once

#include <optional>
#include <vector>

#include "formats/tensorflow/read/program.hpp"

namespace netgraft::tensorflow {

/// Nodes are given by their places in the main graph.
struct Predictions {
  /// Empty unless the graph leaves no doubt.
  std::optional<int> certain;
  /// The likeliest first.
  std::vector<int> candidates;
};

bool is_training_graph(Program& program);
/// `unread` are the nodes that nothing reads and that could be outputs.
Predictions find_predictions(Program& program, const std::vector<int>& unread);

}  // namespace netgraft::tensorflow
