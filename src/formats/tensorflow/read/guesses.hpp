// What a TensorFlow file leaves unsaid about its interface.
#pragma once

#include <vector>

#include "formats/tensorflow/read/program.hpp"
#include "ir/graph.hpp"

namespace netgraft::tensorflow {

/// What becomes of a graph that trains.
enum class Prediction : uint8_t {
  /// It is refused if its prediction is not clear.
  Certain,
  /// All candidates stand in for one that is not clear.
  CertainOrCandidates,
  Candidates,
};

/// The results of the nodes that nothing reads, apart from those that only serve saving. In a graph that trains, the
/// prediction.
std::vector<Endpoint> guess_outputs(Program& program, Prediction wanted);
/// Gives inputs of unknown rank the one that their use calls for, if it does.
void guess_input_ranks(Graph& graph);

}  // namespace netgraft::tensorflow
