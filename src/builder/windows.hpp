// Convolution and pooling. Tensors are [N, C, ...] and weights are in ONNX's order.
//
// A Window here has every list filled in. Its auto_pad is "NOTSET", for its own pads, or "SAME_UPPER", for the SAME
// padding of TensorFlow, Keras and Paddle: ceil(size / stride) windows, and the odd element of padding at the end.
#pragma once

#include <optional>

#include "builder/builder.hpp"

namespace netgraft {

/// A window of stride 1 with no dilation or padding.
Window plain_window(const Ints& kernel);
/// kernel_shape, and whichever of strides, dilations, pads and auto_pad differ from their default.
Attributes attributes_of(const Window& window);
/// The same window in a form that runtimes agree on, if there is one: explicit pads wherever the sizes of `x` decide
/// them, and otherwise auto_pad. Throws if the window is malformed.
std::optional<Window> portable_window(const Value* x, Window window);
/// Applies the window's padding to the axes from `first_axis` on. `value` may be null, for zero.
Value* pad_for_window(Builder& b, Value* x, const Window& window, int64_t first_axis, Value* value = nullptr);

/// Weights from TensorFlow's [..., in, out] to [out, in, ...].
Value* onnx_kernel(Builder& b, Value* kernel);
/// `bias` may be null.
Value* convolve(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t groups);
/// The gradient of the convolution of an image whose spatial sizes are the int64 vector `sizes`. `bias` may be null.
Value* convolve_transposed(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t groups,
                           Value* sizes);
/// The same, with `extra` more elements at the end of each axis than the least that fits.
Value* convolve_transposed(Builder& b, Value* x, Value* weights, Value* bias, Window window, int64_t groups,
                           Ints extra);
/// In these two, padding is no part of a window's maximum or average.
Value* max_pool(Builder& b, Value* x, const Window& window);
Value* average_pool(Builder& b, Value* x, const Window& window);

}  // namespace netgraft
