#pragma once

#include "ir/graph.hpp"

namespace netgraft {

/// Makes constants of the sparse initializers that standard operators read. ONNX's checker takes those for another
/// type, and runtimes fill them in when they load the model.
void fill_in_sparse_initializers(Graph& graph);

}  // namespace netgraft
