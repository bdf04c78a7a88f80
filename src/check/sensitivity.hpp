// How far a model's outputs move when it is rounded differently.
#pragma once

#include <string>
#include <unordered_map>

#include "workers/runner.hpp"

namespace netgraft {

/// The largest change of an element, by output. It is infinite if the shape changes, or an element stops being finite.
using Movements = std::unordered_map<std::string, double>;

/// With the inputs and weights each a `step` larger or smaller. `model` must run ONNX.
Movements movements_under_rounding(Runner& model, const NamedTensors& inputs, double step);
/// The same, and saturating activations are off by as much as their approximations are, which also breaks their ties.
Movements movements_under_noise(Runner& model, const NamedTensors& inputs, double step);

}  // namespace netgraft
