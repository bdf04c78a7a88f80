// Nodes whose type ONNX Runtime's CPU has no kernel for compute in a wider one.
#pragma once

#include "backend/legalize.hpp"
#include "ir/model.hpp"

namespace netgraft {

/// Each result is cast back, so the values stay. Returns the nodes that had no kernel, and whether they now have one.
Refusals widen_for_kernels(Model& model);

}  // namespace netgraft
