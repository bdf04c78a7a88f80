#pragma once

#include "ir/function_index.hpp"

namespace netgraft {

/// infer_graph() for one of many graphs of a model, which share the index of its functions.
void infer_graph(Graph& graph, int opset, const FunctionIndex& functions);

}  // namespace netgraft
