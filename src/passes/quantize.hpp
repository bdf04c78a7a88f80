// 8-bit quantisation of layers, as QuantizeLinear and DequantizeLinear in the places where a runtime fuses them.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "builder/builder.hpp"
#include "ir/model.hpp"
#include "passes/quantize/integer_form.hpp"

namespace netgraft {

/// On either side of 0.
inline constexpr float kInt8Steps = 127;

/// Without VNNI, ONNX Runtime adds two products of uint8 and int8 in 16 bits, which 2 * 255 * 64 just fits.
inline constexpr int kUnsaturatedSteps = 64;

/// The largest magnitude that each tensor keeps, by name.
using Ranges = std::map<std::string, double>;
/// The mean of each channel of the tensors that convolutions read, by name.
using ChannelMeans = std::map<std::string, Reals>;
using NodeChoice = std::function<bool(const Node&)>;

struct Int8Layers {
  NodeChoice is_chosen;
  IntegerForm form;
};

/// As a calibration cache stores it, so that reading one gives the same model.
inline double as_cached(double range) { return double{static_cast<float>(range / kInt8Steps)} * kInt8Steps; }

/// Whether some layer reads an activation that has been through 8 bits.
bool has_quantized_layers(const Graph& graph);

/// The tensors of the main graph that quantize() needs a range for. Those that have no name of their own get one.
Strings tensors_to_calibrate(Graph& graph, const Int8Layers& layers);

struct LayerCounts {
  int64_t quantized = 0;
  int64_t without_range = 0;
};

/// Quantises the chosen convolutions and products whose operands have ranges. The opset must be 13 or later, and 19
/// for 16-bit floats. A convolution's bias makes up for what the rounding of its weights does to its input's `means`.
LayerCounts quantize(Model& model, const Ranges& ranges, const ChannelMeans& means, const Int8Layers& layers);

/// DequantizeLinear of codes up to `steps`, with a scale for each place along the axis. `least_scales` may be empty.
Value* quantized_weights(Builder& b, const Value& weights, std::optional<int64_t> axis, double steps,
                         const Reals& least_scales = {});

}  // namespace netgraft
