// Dynamic int8 runs only on a CPU. There ONNX Runtime 1.32 has vector code for LayerNormalization, and none for
// SkipLayerNormalization, which takes six times as long as the sum and the normalisation apart.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

void split_skip_norms(Model& model);

}  // namespace netgraft
