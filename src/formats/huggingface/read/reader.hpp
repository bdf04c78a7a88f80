// A folder of transformers: config.json says which graph to build round the weights.
#pragma once

#include "frontend/frontend.hpp"

namespace netgraft::huggingface {

Recognition probe(const Path& path);
std::unique_ptr<Source> open(const ReadRequest& request);

}  // namespace netgraft::huggingface
