// Lower precisions for a graph of TFLite's operators.
#pragma once

#include "backend/own_precision.hpp"

namespace netgraft::tflite {

/// --fp16 and --quantize.
void shrink_weights(Graph& graph, const OwnPrecision& precision);
/// --int8. Returns the error, if there was data to measure it on.
std::optional<double> quantize_fully(Model& model, const OwnPrecision& precision);

}  // namespace netgraft::tflite
