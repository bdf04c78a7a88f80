#pragma once

#include "formats/torch/read/exported_graph.hpp"

namespace netgraft::torch {

/// Brings a program from PyTorch 2.1 or 2.2 into the schema of 2.3. Later ones stay as they are.
void upgrade_program(Json& program);

}  // namespace netgraft::torch
