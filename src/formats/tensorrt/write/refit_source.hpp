// Refitting needs the very weights that an engine was built from, so their ONNX file stays beside it.
#pragma once

#include "ir/model.hpp"
#include "platform/file_range.hpp"

namespace netgraft::tensorrt {

/// "model.engine.onnx"
Path refit_source_of(const Path& engine);
/// Tells the OutputTransaction.
void plan_refit_source(const Path& engine);
void write_refit_source(const Model& model, const Path& engine);

}  // namespace netgraft::tensorrt
