// TensorRT holds 8-bit integers only in inputs and outputs, and between QuantizeLinear and DequantizeLinear with no
// zero point. Any others become floats, which hold them exactly.
#pragma once

#include "backend/mapping.hpp"

namespace netgraft::tensorrt {

/// Why TensorRT can't take the node's integers of 8 or 16 bits, or its quantisation. Empty if it can.
std::string_view objection_to_integers(const Node& node);

/// For an inferred graph at kLoweringOpset. It leaves the nodes that it has no way for.
void widen_narrow_integers(Graph& graph, const MappingRules& rules);

/// Spells ONNX Runtime's own quantised operators with standard ones. Returns whether there were any.
bool expand_runtime_quantization(Graph& graph);

}  // namespace netgraft::tensorrt
