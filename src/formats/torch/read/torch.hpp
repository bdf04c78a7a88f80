// PyTorch: TorchScript archives and torch.export's.
#pragma once

#include "frontend/frontend.hpp"
#include "frontend/program.hpp"

namespace netgraft::torch {

/// Also true of files that hold only weights, so that open() can say what they are.
bool recognizes(const Path& path);
std::unique_ptr<Program> open(const ReadRequest& request);
const OperatorTable& operators();

}  // namespace netgraft::torch
