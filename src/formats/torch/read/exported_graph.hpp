// Runs a graph of torch.export's JSON on a machine.
#pragma once

#include "formats/torch/read/machine.hpp"
#include "support/model_json.hpp"

namespace netgraft::torch {

using Json = ModelJson;

/// The schema's unions are objects with one key.
std::pair<std::string, const Json&> chosen(const Json& one_of);
/// The schema numbers element types in its own way.
DType exported_dtype(const Json& code);
/// Whether a tensor's description is of an ordinary one, and not of a sparse one.
bool is_strided(const Json& meta);
/// Sizes or strides that are all numbers.
Ints fixed_sizes(const Json& sizes);
/// The name of the tensor or symbolic number that an argument refers to. Empty for a constant.
std::string name_in(const Json& argument);
/// The values of its outputs, given those of its inputs.
Data run_graph(Machine& machine, const Json& graph, const Data& inputs, int depth = 0);

}  // namespace netgraft::torch
