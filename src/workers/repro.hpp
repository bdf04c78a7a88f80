#pragma once

#include "workers/runner.hpp"

namespace netgraft {

/// Lets the OutputTransaction know of the files that write_repro() may write.
void plan_repro(const Path& folder);

/// Writes model.onnx, the part of `model` between `end` and the nearest of the `compared` tensors. inputs.json and
/// outputs.json hold what `other` has there, and repro.sh compares them.
void write_repro(const Path& folder, const NamedTensors& inputs, const Model& model, const Value& end,
                 const Values& compared, Runner& other);

}  // namespace netgraft
