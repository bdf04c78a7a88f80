// Watches inner tensors of a model while it runs on input data.
#pragma once

#include "ir/model.hpp"
#include "workers/inputs/inputs.hpp"

namespace netgraft {

/// For tensors of the main graph: their counterparts in a copy of the model.
Values counterparts(const Values& tensors, const Model& model, const Model& copy);

/// Calls `watch` with the index and the content of each tensor, for each set of inputs.
void watch_tensors(const Model& model, const Values& tensors, const InputOptions& data,
                   const std::function<void(size_t, const Tensor&)>& watch);

/// For each tensor and each channel along its last axis: the mean square, and the largest finite magnitude. They are
/// empty for a tensor whose last axis changes.
std::vector<Reals> channel_powers(const Model& model, const Values& tensors, const InputOptions& data);
std::vector<Reals> channel_peaks(const Model& model, const Values& tensors, const InputOptions& data);

}  // namespace netgraft
