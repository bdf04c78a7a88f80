// The biases of layers whose weights are rounded to 8 bits.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// ONNX Runtime rounds a bias to int32, in steps of the input's scale times the weights'. This raises the scale of each
/// of the weights' channels to where the layer's bias fits.
void make_room_for_bias(const Node& layer, double input_scale, Reals& least_scales);
/// In 16 bits those steps overflow, so there the bias becomes a node of its own.
void detach_bias(Node& layer, int opset);
/// Makes up for what rounding does to the mean of the result. `rounded` is what quantized_weights() made of the
/// convolution's weights, and `means` are those of its input's channels.
void correct_bias(Builder& b, Node& conv, const Node& rounded, const Reals& means);

}  // namespace netgraft
