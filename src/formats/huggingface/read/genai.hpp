#pragma once

#include "formats/huggingface/read/network.hpp"
#include "frontend/frontend.hpp"

namespace netgraft::huggingface {

/// What onnxruntime-genai reads, for a decoder whose inputs and outputs have optimum's names.
SideFile genai_config(const Path& folder, const DecoderSizes& sizes, const Path& model_file);

}  // namespace netgraft::huggingface
