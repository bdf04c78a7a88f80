#pragma once

#include "analysis/operands.hpp"
#include "frontend/context.hpp"

namespace netgraft::tensorflow {

/// An image that is smaller than the window has no windows, in TensorFlow and by ONNX's definition, but ONNX Runtime
/// pools what there is. This cuts that off `pooled`. Both tensors are [N, C, ...].
Value* without_partial_windows(Context& c, Value* image, Value* pooled, const Window& window);

}  // namespace netgraft::tensorflow
