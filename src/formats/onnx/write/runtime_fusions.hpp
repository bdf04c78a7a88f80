// ONNX Runtime's fused operators, wherever they compute what the graph does.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// Takes a simplified model, and leaves one. Returns how many attentions stay spelled out.
size_t fuse_for_runtime(Model& model);
/// Comes last, since it hides weights from other passes: an attention takes in its three float projections.
void join_projections(Model& model);

}  // namespace netgraft
