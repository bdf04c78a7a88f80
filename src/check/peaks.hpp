// Measures how large a model's tensors get, for the choice of what float16 can hold.
#pragma once

#include "passes/precision.hpp"
#include "workers/inputs/inputs.hpp"

namespace netgraft {

/// Covers the float32 tensors of an inferred model, in branches and loops too. It holds one set of inputs at a time.
Peaks measure_peaks(const Model& model, const InputOptions& data);

}  // namespace netgraft
