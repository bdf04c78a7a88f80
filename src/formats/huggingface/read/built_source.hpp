#pragma once

#include "formats/huggingface/read/config.hpp"
#include "frontend/frontend.hpp"

namespace netgraft::huggingface {

/// For an inferred model in the IR's own operators that computes with whatever sizes its dynamic dimensions get.
std::unique_ptr<Source> built_source(Model model, const ReadRequest& request, const Config& config);

}  // namespace netgraft::huggingface
