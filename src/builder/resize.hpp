// Resizing of images. Tensors are [N, C, ...], and sizes are int64 vectors with an entry for each spatial axis.
#pragma once

#include <optional>

#include "builder/builder.hpp"

namespace netgraft {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

/// Where in the input the output's element i is sampled.
enum class Sampling : uint8_t {
  Asymmetric,    ///< i * in / out
  HalfPixel,     ///< (i + 0.5) * in / out - 0.5
  AlignCorners,  ///< i * (in - 1) / (out - 1)
  /// HalfPixel, but 0 where out is 1. Not for nearest.
  HalfPixelOrStart,
};

/// Nearest rounds an Asymmetric position down, and any other to the nearest element, with ties going up.
struct ResizeMode {
  Interpolation interpolation;
  Sampling sampling;
  double cubic_coefficient = -0.75;
  /// Whether cubic weights beyond the edge are dropped, or else go to the element at the edge.
  bool exclude_outside = false;
};

/// The scales that give exactly `sizes`, whatever the free sizes of `x` are, if there are such.
std::optional<Reals> exact_scales(const Value* x, const Value* sizes);
/// One Resize. The result's sizes are rounded down, and positions follow the scales, not the rounded sizes.
Value* resize_by(Builder& b, Value* x, const Reals& scales, const ResizeMode& mode);
/// `scales` is a float32 vector.
Value* resize_by(Builder& b, Value* x, Value* scales, const ResizeMode& mode);
/// Positions follow the scales, and the result has `sizes`: the scaled sizes, rounded down in the source's precision.
/// Runtimes copy an image that keeps all its sizes, whatever the scales are.
Value* resize_by(Builder& b, Value* x, const Reals& scales, Value* sizes, const ResizeMode& mode);
/// One Resize, with constant scales where exact_scales() finds some.
Value* resize_to(Builder& b, Value* x, Value* sizes, const ResizeMode& mode);

/// Whether an axis may keep its size although the scale moves its samples. `out` is the size that it gets.
bool may_keep_size(Dim in, Dim out, double scale);
/// Linear or cubic interpolation as sums of gathered elements, for positions that Resize can't be given. `count` is an
/// int64 scalar, and `step` the float32 distance between two samples.
Value* interpolate_axis(Builder& b, Value* x, int64_t axis, Value* count, Value* step, const ResizeMode& mode);

/// 0, 1, ..., count - 1 as float32, for an int64 scalar.
Value* float_range(Builder& b, Value* count);
/// The float32 distance in the input between two samples. `in` and `out` are int64 scalars.
Value* sampling_step(Builder& b, Value* in, Value* out, Sampling sampling);

/// Picks the very elements that a kernel does which multiplies by sampling_step() in float32. Runtimes divide by the
/// inverse, and so may take the other neighbour at a tie; where that can happen, or before opset 11, this gathers.
Value* resize_nearest(Builder& b, Value* x, Value* sizes, Sampling sampling, int target_opset);

}  // namespace netgraft
