// Moves the outliers of activations into the weights that read them, where each channel has a scale of its own.
#pragma once

#include "passes/quantize.hpp"

namespace netgraft {

/// By a tensor's name: what each of its channels is divided by, and the rows of its readers' weights multiplied by.
using Smoothing = std::map<std::string, Reals>;

/// The chosen products with constant weights that read `x`. Empty unless all chosen layers that read it are such.
std::vector<Node*> dense_readers(const Value& x, const NodeChoice& is_chosen);
/// From the largest magnitude in each channel of `x`. Empty if no channel stands out.
Reals smoothing_factors(const Value& x, const Reals& peaks, const NodeChoice& is_chosen);
/// Each divided tensor takes over the name of its source, so that ranges are found by it.
void smooth(Model& model, const Smoothing& smoothing, const NodeChoice& is_chosen);

}  // namespace netgraft
