// TensorFlow's SavedModel and GraphDef, as a Frontend.
#pragma once

#include "frontend/frontend.hpp"

namespace netgraft::tensorflow {

bool recognizes(const Path& path);
Model read(const ReadRequest& request);
/// A serialised MetaGraph that has no variables.
Model read_meta_graph(const FileRange& content, const ReadRequest& request);
/// For what either of them gives.
std::unique_ptr<Source> source_of(Model model, const ReadRequest& request);
/// Drops the branches that are never taken, and the results of branches and loops that nothing reads.
void settle(Graph& graph);
const OperatorTable& operators();

}  // namespace netgraft::tensorflow
