// ONNX Runtime's Sigmoid is right to a rounding of 1, and gives 0 below -18. A logarithm after it needs the digits of
// small results, which the frameworks keep.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// Writes each such Sigmoid as 1 / (1 + exp(-x)).
void spell_out_sigmoids_before_logarithms(Model& model);

}  // namespace netgraft
