#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// ONNX insists on a shape for every input and output. An empty one is the only one that ONNX Runtime doesn't enforce,
/// so that is what those of unknown rank get. Throws if the model doesn't hold for it.
void declare_unknown_ranks(Model& model);

}  // namespace netgraft
