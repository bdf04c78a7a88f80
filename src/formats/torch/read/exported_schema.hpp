// The fields of torch.export's JSON that netgraft knows. PyTorch passes over any others; here they are an error.
#pragma once

#include "formats/torch/read/exported_graph.hpp"

namespace netgraft::torch {

/// These throw if there is an unknown field that isn't empty, or a version that may give known ones another meaning.
void require_known_program(const Json& program);
void require_known_weights(const Json& config);

}  // namespace netgraft::torch
