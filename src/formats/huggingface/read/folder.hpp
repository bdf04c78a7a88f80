// Finds the files of a model.
#pragma once

#include "formats/huggingface/read/config.hpp"
#include "frontend/frontend.hpp"
#include "runtime/session.hpp"

namespace netgraft::huggingface {

/// The folder with config.json that `path` stands for: that folder, its config or weights, or a model's folder in the
/// Hugging Face cache. Nothing if there is none.
std::optional<Path> model_folder(const Path& path);
bool has_weights(const Path& folder);
/// From one file or from shards, safetensors before pickles.
NamedTensors read_weights(const Path& folder);
Config read_config(const Path& folder, const Path& name = "config.json");
/// A folder that another file names. Throws if it lies outside.
Path inner_folder(const std::string& name);

/// The files that the users of a result need beside it.
std::vector<SideFile> files_for_consumers(const Path& folder);

}  // namespace netgraft::huggingface
