// The files that were saved into an archive beside the model, such as YOLO's class names.
#pragma once

#include "formats/torch/read/storage.hpp"
#include "frontend/attached_files.hpp"

namespace netgraft::torch {

/// Each text under its name, and the members of a JSON object under theirs as well. `prefix` is their folder.
Metadata extra_files_of(const Folder& folder, std::string_view prefix);

}  // namespace netgraft::torch
