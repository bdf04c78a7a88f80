#pragma once

#include "platform/file_range.hpp"
#include "runtime/session.hpp"

namespace netgraft::huggingface {

bool starts_safetensors(std::string_view content);
/// The tensors stay in the file, and come in its order.
NamedTensors read_safetensors(const FileRange& file);

}  // namespace netgraft::huggingface
