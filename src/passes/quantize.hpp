// Symmetric 8-bit quantisation, as QuantizeLinear and DequantizeLinear in the places where TensorRT fuses them.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "ir/model.hpp"

namespace netgraft {

/// On either side of 0.
inline constexpr float kInt8Steps = 127;

/// The largest magnitude that each tensor keeps, by name.
using Ranges = std::map<std::string, double>;
using NodeChoice = std::function<bool(const Node&)>;

/// The tensors of the main graph that quantize() needs a range for. Those that have no name of their own get one.
Strings tensors_to_calibrate(Graph& graph, const NodeChoice& is_chosen);
/// Quantises the chosen convolutions and products whose operands have ranges. The opset must be 13 or later, and 19
/// for 16-bit floats.
void quantize(Model& model, const Ranges& ranges, const NodeChoice& is_chosen);

}  // namespace netgraft
