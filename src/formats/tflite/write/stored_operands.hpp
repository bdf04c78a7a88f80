#pragma once

#include "ir/graph.hpp"

namespace netgraft::tflite {

/// Makes weights constants, or constants behind one DequantizeLinear, where the simplifier has left a node on the way.
/// Operators that move quantised integers get to work on the real numbers, whose scales TFLite's tensors then state.
void settle_stored_operands(Graph& graph);

}  // namespace netgraft::tflite
