// Programs, which become a graph only once their inputs are settled.
#pragma once

#include "pipeline/convert.hpp"

namespace netgraft {

/// Gives the program of `source` the interface that the options ask for, and replaces its model with the ONNX graph.
/// `settle_inputs` applies the options that need every input's rank. If the program fails, that is left in `source`.
void evaluate_program(Source& source, const ConvertOptions& options, const std::function<void()>& settle_inputs);

/// An evaluated program with one node for each operator of the source, to be looked at.
Model as_source_operators(const Model& evaluated);

}  // namespace netgraft
