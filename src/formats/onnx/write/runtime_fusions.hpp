// ONNX Runtime's fused operators, wherever they compute what the graph does.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// Takes a simplified model, and leaves one. Returns how many attentions stay spelled out.
size_t fuse_for_runtime(Model& model);
/// The fused attentions divide by zero on an empty batch, which ends the process. This makes it an ordinary error.
void stop_empty_attentions(Model& model);

}  // namespace netgraft
