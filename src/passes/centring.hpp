#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// Takes the mean off the input of each LayerNormalization whose mean may be large. The frameworks keep their precision
/// on such rows, and ONNX Runtime doesn't.
void centre_layer_norm_inputs(Model& model);

}  // namespace netgraft
