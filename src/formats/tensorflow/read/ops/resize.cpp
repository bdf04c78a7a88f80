// Resizing. What no mode of ONNX's Resize computes is written out as weighted sums, axis by axis.
#include "builder/resize.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "builder/indexing.hpp"
#include "builder/watcher.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"
#include "formats/tensorflow/read/ops/rounding.hpp"

namespace netgraft::tensorflow {
namespace {

constexpr DataFormat kImage{.rank = 4};

Value* entry(Builder& b, Value* vector, int64_t index) { return b.gather(vector, b.integer(index)); }
Value* wanted_sizes(Context& c) { return reshape_to(c, c.cast(of_rank(c, c.input(1), 1), DType::Int64), c.ints({2})); }
/// Everything but nearest neighbour gives float32, whatever it is given.
Value* float_image(Context& c) { return c.cast(of_rank(c, c.input(0), 4), DType::Float32); }

Sampling sampling_of(Context& c) {
  const bool corners = c.flag("align_corners");
  const bool half_pixel = c.flag("half_pixel_centers");
  require(!corners || !half_pixel, "align_corners and half_pixel_centers exclude each other");
  if (corners) return Sampling::AlignCorners;
  return half_pixel ? Sampling::HalfPixel : Sampling::Asymmetric;
}

/// Where the `out` samples lie among `in` pixels. Both are int64 scalars.
Value* sample_places(Builder& b, Value* in, Value* out, Sampling sampling) {
  Value* step = sampling_step(b, in, out, sampling);
  if (sampling != Sampling::HalfPixel) return b.mul(float_range(b, out), step);
  Value* half = b.real(0.5);
  return b.sub(b.mul(b.add(float_range(b, out), half), step), half);
}

Outputs nearest(Context& c) {
  Value* x = kImage.to_onnx(c, c.input(0));
  Value* sizes = stated_image_sizes(c, x, wanted_sizes(c));
  return c.channels_last(resize_nearest(c, x, sizes, sampling_of(c), c.target_opset()));
}

/// TensorFlow's own arithmetic, in which a blend of equal pixels is that very value. `x` is [N, H, W, C].
Value* linear_along(Builder& b, Value* x, int64_t axis, Value* out, Sampling sampling) {
  Value* in = size_of(b, x, axis);
  Value* places = sample_places(b, in, out, sampling);
  Value* below = b.op("Floor", {places});
  Value* last = b.cast(b.sub(in, b.integer(1)), DType::Float32);
  const auto pixels_at = [&](Value* index) {
    return b.gather(x, b.cast(b.op("Min", {b.op("Relu", {index}), last}), DType::Int64), axis);
  };
  Value* first = pixels_at(below);
  Value* rise = b.sub(pixels_at(b.op("Ceil", {places})), first);
  return b.add(first, b.mul(rise, b.unsqueeze(b.sub(places, below), axis_range(1, 4 - axis))));
}

Outputs bilinear(Context& c) {
  if (is_rounded_later(c)) {
    Value* sizes = wanted_sizes(c);
    Value* x = float_image(c);
    for (const int64_t axis : {2, 1}) x = linear_along(c, x, axis, entry(c, sizes, axis - 1), sampling_of(c));
    return x;
  }
  Value* x = c.channels_first(float_image(c));
  Value* sizes = stated_image_sizes(c, x, wanted_sizes(c));
  return c.channels_last(resize_to(c, x, sizes, {Interpolation::Linear, sampling_of(c)}));
}

/// Highest power first.
Value* polynomial(Builder& b, Value* x, const Reals& coefficients) {
  Value* sum = b.real(coefficients[0]);
  for (size_t i = 1; i < coefficients.size(); ++i) sum = b.add(b.mul(sum, x), b.real(coefficients[i]));
  return sum;
}

/// `inside` where `distance` is less than `radius`, and elsewhere `outside`.
Value* within(Builder& b, Value* distance, double radius, Value* inside, Value* outside) {
  return b.where(b.op("Less", {distance, b.real(radius)}), inside, outside);
}

Value* piecewise_cubic(Builder& b, Value* distance, const Reals& near, const Reals& far) {
  Value* outer = within(b, distance, 2, polynomial(b, distance, far), b.real(0));
  return within(b, distance, 1, polynomial(b, distance, near), outer);
}

Value* keys_cubic(Builder& b, Value* distance, double a) {
  return piecewise_cubic(b, distance, {a + 2, -(a + 3), 0, 1}, {a, -5 * a, 8 * a, -4 * a});
}

/// Scales each row to a sum of 1, unless it is all zeros.
Value* normalize_rows(Builder& b, Value* weights) {
  Value* sums = b.reduce("ReduceSum", weights, {1}, true);
  constexpr double kNegligible = 1000.0 * std::numeric_limits<float>::min();
  return b.div(weights, within(b, b.op("Abs", {sums}), kNegligible, b.real(1), sums));
}

/// TensorFlow looks its cubic weights up in a table of this many steps from one pixel to the next.
constexpr int64_t kCubicSteps = 1024;

/// Whether every position falls on a step of the table, so that ONNX's cubic mode has the same weights.
bool hits_cubic_steps(const Value* x, const Value* sizes, Sampling sampling) {
  const auto scales = exact_scales(x, sizes);
  return scales && sampling != Sampling::AlignCorners && std::ranges::all_of(*scales, [](double scale) {
           int exponent = 0;
           return std::frexp(scale, &exponent) == 0.5 && 2 * scale <= kCubicSteps;
         });
}

/// `x` is [N, H, W, C], and `out` an int64 scalar.
Value* cubic_along(Builder& b, Value* x, int64_t axis, Value* out, const ResizeMode& mode) {
  Value* in = size_of(b, x, axis);
  Value* places = b.unsqueeze(sample_places(b, in, out, mode.sampling), {1});
  Value* below = b.op("Floor", {places});
  Value* steps = b.real(kCubicSteps);
  Value* fraction = b.div(b.op("Round", {b.mul(b.sub(places, below), steps)}), steps);

  Value* taps = b.constant(Tensor::of_ints(DType::Float32, {4}, Ints{-1, 0, 1, 2}));
  Value* weights = keys_cubic(b, b.op("Abs", {b.sub(taps, fraction)}), mode.cubic_coefficient);
  Value* wanted = b.add(below, taps);
  Value* last = b.cast(b.sub(in, b.integer(1)), DType::Float32);
  Value* indices = b.op("Min", {b.op("Relu", {wanted}), last});
  if (mode.exclude_outside) {
    weights = normalize_rows(b, within(b, b.op("Abs", {b.sub(indices, wanted)}), 1, weights, b.real(0)));
  }
  Value* neighbours = b.gather(x, b.cast(indices, DType::Int64), axis);
  return b.reduce("ReduceSum", b.mul(neighbours, b.unsqueeze(weights, axis_range(2, 5 - axis))), {axis + 1}, false);
}

Outputs bicubic(Context& c) {
  const Sampling sampling = sampling_of(c);
  const bool half_pixel = sampling == Sampling::HalfPixel;
  const ResizeMode mode{Interpolation::Cubic, sampling, half_pixel ? -0.5 : -0.75, half_pixel};
  Value* x = float_image(c);
  Value* sizes = wanted_sizes(c);
  if (Value* planes = c.channels_first(x); c.target_opset() >= 11 && hits_cubic_steps(planes, sizes, sampling)) {
    return c.channels_last(resize_to(c, planes, sizes, mode));
  }
  for (const int64_t axis : {1, 2}) x = cubic_along(c, x, axis, entry(c, sizes, axis - 1), mode);
  return x;
}

/// The pixels that each sample reads along one axis. All are float32, with a row for each sample.
struct Taps {
  Value* pixels;
  Value* is_read;
  Value* weights;
};

/// A row of neighbouring pixels from each of `first`, long enough for the one that has the most up to its `last`.
Taps taps_between(Builder& b, Value* first, Value* last) {
  Value* longest = b.reduce("ReduceMax", b.sub(last, first), {0, 1}, false);
  Value* count = b.cast(b.add(b.op("Relu", {longest}), b.real(1)), DType::Int64);
  Value* pixels = b.add(first, float_range(b, count));
  return {pixels, b.op("Not", {b.op("Greater", {pixels, last})})};
}

/// Weighted sums along each spatial axis. `taps_of(index, in, out)` takes int64 scalars. A matrix product would be
/// shorter, but its zeros would spread one NaN or infinity over the whole image.
Value* resample(Context& c, const auto& taps_of) {
  Value* x = float_image(c);
  Value* sizes = wanted_sizes(c);
  for (const int64_t axis : {1, 2}) {
    Value* in = size_of(c, x, axis);
    const Taps taps = taps_of(axis - 1, in, entry(c, sizes, axis - 1));
    // Taps that aren't read get a pixel of zeros, after the last.
    Ints pads(8, 0);
    pads[4 + axis] = 1;
    Value* places = c.cast(c.where(taps.is_read, taps.pixels, c.cast(in, DType::Float32)), DType::Int64);
    Value* terms = c.gather(c.pad(x, pads), places, axis);
    x = c.reduce("ReduceSum", c.mul(terms, c.unsqueeze(taps.weights, axis_range(2, 5 - axis))), {axis + 1}, false);
  }
  return x;
}

/// Each pixel counts by how much of it the output's pixel covers. The last one goes on past the edge.
Outputs area(Context& c) {
  const Sampling sampling = c.flag("align_corners") ? Sampling::AlignCorners : Sampling::Asymmetric;
  return resample(c, [&](int64_t /*index*/, Value* in, Value* out) {
    Value* one = c.real(1);
    Value* length = c.cast(in, DType::Float32);
    Value* step = sampling_step(c, in, out, sampling);
    // One pixel has no two corners to align, in the input or in the output.
    Value* count = c.cast(out, DType::Float32);
    step = within(c, c.op("Min", {length, count}), 2, c.div(length, count), step);
    Value* cells = c.unsqueeze(float_range(c, out), {1});
    Value* start = c.mul(cells, step);
    Value* end = c.mul(c.add(cells, one), step);
    Value* first = c.op("Floor", {start});
    Taps taps = taps_between(c, first, c.sub(c.op("Ceil", {end}), one));
    Value* from = c.op("Max", {start, taps.pixels});
    Value* to = c.op("Min", {end, c.add(taps.pixels, one)});
    taps.weights = c.div(c.op("Relu", {c.sub(to, from)}), step);
    taps.pixels = c.op("Min", {taps.pixels, c.sub(length, one)});
    return taps;
  });
}

Value* lanczos(Builder& b, Value* distance, double radius) {
  Value* angle = b.mul(distance, b.real(std::numbers::pi));
  Value* waves = b.mul(b.op("Sin", {angle}), b.op("Sin", {b.div(angle, b.real(radius))}));
  Value* weight = b.div(b.mul(waves, b.real(radius)), b.mul(angle, angle));
  return within(b, distance, 1e-3, b.real(1), within(b, distance, radius, weight, b.real(0)));
}

Value* filter_weight(Builder& b, const std::string& kernel, Value* distance) {
  Value* zero = b.real(0);
  if (kernel.starts_with("lanczos")) return lanczos(b, distance, kernel.back() - '0');
  if (kernel == "triangle") return b.op("Relu", {b.sub(b.real(1), distance)});
  if (kernel == "keyscubic") return keys_cubic(b, distance, -0.5);
  if (kernel == "gaussian") return within(b, distance, 1.5, b.op("Exp", {polynomial(b, distance, {-2, 0, 0})}), zero);
  if (kernel == "box") return b.mul(b.add(b.op("Sign", {b.sub(b.real(0.5), distance)}), b.real(1)), b.real(0.5));
  return piecewise_cubic(b, distance, {7.0 / 6, -2, 0, 8.0 / 9}, {-7.0 / 18, 2, -10.0 / 3, 16.0 / 9});
}

double filter_radius(const std::string& kernel) {
  if (kernel.starts_with("lanczos")) return kernel.back() - '0';
  if (kernel == "gaussian") return 1.5;
  return kernel.ends_with("cubic") ? 2 : 1;
}

/// What tf.image.resize becomes with antialiasing, or with any of its other filters.
Outputs scale_and_translate(Context& c) {
  const std::string kernel = c.choice_attr(
      "kernel_type", {"lanczos3", "lanczos1", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"});
  const bool antialias = c.flag("antialias", true);
  return resample(c, [&](int64_t index, Value* in, Value* out) {
    Value* one = c.real(1);
    Value* half = c.real(0.5);
    Value* step = c.div(one, entry(c, c.input(2), index));
    Value* offset = c.mul(step, entry(c, c.input(3), index));
    Value* places = c.unsqueeze(c.sub(c.mul(c.add(float_range(c, out), half), step), offset), {1});
    Value* widening = antialias ? c.op("Max", {step, one}) : one;
    Value* reach = c.mul(c.real(filter_radius(kernel)), widening);
    Value* length = c.cast(in, DType::Float32);
    const auto in_image = [&](Value* pixel) { return c.op("Min", {c.op("Relu", {pixel}), c.sub(length, one)}); };
    Value* first = in_image(c.op("Ceil", {c.sub(c.sub(places, reach), half)}));
    Taps taps = taps_between(c, first, in_image(c.op("Floor", {c.sub(c.add(places, reach), half)})));

    Value* beyond = c.op("Greater", {places, length});
    Value* outside = c.op("Or", {c.op("Less", {places, c.real(0)}), beyond});
    taps.is_read = c.op("And", {taps.is_read, c.op("Not", {outside})});
    Value* distance = c.op("Abs", {c.sub(c.add(taps.pixels, half), places)});
    Value* weights = filter_weight(c, kernel, c.mul(distance, c.div(one, widening)));
    taps.weights = normalize_rows(c, c.where(taps.is_read, weights, c.real(0)));
    return taps;
  });
}

}  // namespace

Family resize_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"ResizeArea", area},
      {"ResizeBicubic", bicubic},
      {"ResizeBilinear", bilinear},
      {"ResizeNearestNeighbor", nearest},
      {"ScaleAndTranslate", scale_and_translate},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
