#pragma once

#include "formats/huggingface/read/network.hpp"
#include "platform/file_range.hpp"

namespace netgraft::huggingface {

/// Takes a network whose one output is its last hidden state, and adds the modules that sentence-transformers lists in
/// modules.json.
void add_sentence_modules(Network& net, const Path& folder);

}  // namespace netgraft::huggingface
