#pragma once

#include "platform/file_range.hpp"
#include "runtime/session.hpp"

namespace netgraft::torch {

/// The tensors of a dict from torch.save, in its zip format or the one before 1.6. They stay in the file.
NamedTensors read_state_dict(const FileRange& file);

}  // namespace netgraft::torch
