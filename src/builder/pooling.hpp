// Pooling and patches beyond what one ONNX operator does. Tensors are [N, C, ...].
#pragma once

#include "builder/windows.hpp"

namespace netgraft {

/// The maxima, and if `locates`, their int64 places in the flattened plane; otherwise null.
Values max_pool_with_places(Builder& b, Value* x, const Window& window, bool locates);
/// The same for kernels that start from the lowest float32, which a window outside the image gives, at place -1.
Values max_pool_from_lowest(Builder& b, Value* x, const Window& window, bool locates);
/// Whether the padding is so wide that a window fits into it.
bool has_wide_padding(const Window& window);
/// The sum of each window.
Value* sum_pool(Builder& b, Value* x, const Window& window);
/// The ceil_mode of ONNX and PyTorch: pads the ends for one more window, as long as that starts before the padding.
Window with_ceiling(const Value* x, Window window);
/// An average that counts as much of the padding at the end as there is at the start, and no more.
Value* average_with_padding(Builder& b, Value* x, Window window);
/// Pools each spatial axis into as many bins as the int64 vector `counts` says. The results are those of
/// max_pool_with_places().
Values adaptive_pool(Builder& b, Value* x, Value* counts, bool averages, bool locates);
inline Values adaptive_pool(Builder& b, Value* x, const Ints& counts, bool averages, bool locates) {
  return adaptive_pool(b, x, b.ints(counts), averages, locates);
}
/// Puts each element at its place in a plane of zeros, whose spatial sizes are the int64 vector `sizes`.
Value* max_unpool(Builder& b, Value* x, Value* places, Value* sizes);

/// Makes two axes of a spatial one, which is padded already: the places within a window, and the windows.
Value* windows_along(Builder& b, Value* x, const Window& window, int64_t axis);
/// [N, C, kernel rows, window rows, kernel columns, window columns]
Value* patches_of(Builder& b, Value* x, const Window& window);
/// [N, C * kernel rows * kernel columns, windows], and its gradient, which adds up what overlaps.
Value* image_to_columns(Builder& b, Value* x, const Window& window);
Value* columns_to_image(Builder& b, Value* columns, Value* sizes, const Window& window);

}  // namespace netgraft
