// What a TensorFlow file leaves unsaid about its interface.
#pragma once

#include <vector>

#include "formats/tensorflow/read/program.hpp"
#include "ir/graph.hpp"

namespace netgraft::tensorflow {

/// The results of the nodes that nothing reads, apart from those that only serve saving. In a graph that trains, the
/// prediction: if that is not clear, it throws if it `must_be_sure`, and otherwise gives all candidates.
std::vector<Endpoint> guess_outputs(Program& program, bool must_be_sure, bool is_for_listing);
/// Gives inputs of unknown rank the one that their use calls for, if it does.
void guess_input_ranks(Graph& graph);

}  // namespace netgraft::tensorflow
