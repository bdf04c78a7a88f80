#pragma once

#include "formats/huggingface/read/network.hpp"
#include "frontend/frontend.hpp"

namespace netgraft::huggingface {

/// What onnxruntime-genai reads, for a decoder whose inputs and outputs have optimum's names.
SideFile genai_config(const Path& folder, const DecoderSizes& sizes, const Path& model_file);
/// GPT-2's own folder leaves the class of its tokenizer to be inferred, which only transformers does.
void name_tokenizer(const Path& folder, std::vector<SideFile>& files);

}  // namespace netgraft::huggingface
