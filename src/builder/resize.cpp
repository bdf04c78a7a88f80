#include "builder/resize.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

Attributes attributes_of(const ResizeMode& mode) {
  constexpr std::array kInterpolations = {"nearest", "linear", "cubic"};
  constexpr std::array kSamplings = {"asymmetric", "half_pixel", "align_corners", "pytorch_half_pixel"};
  Attributes attributes{{"mode", std::string(kInterpolations[std::to_underlying(mode.interpolation)])},
                        {"coordinate_transformation_mode", std::string(kSamplings[std::to_underlying(mode.sampling)])}};
  if (mode.interpolation == Interpolation::Nearest) {
    attributes.set(
        {"nearest_mode", std::string(mode.sampling == Sampling::Asymmetric ? "floor" : "round_prefer_ceil")});
  }
  if (mode.interpolation == Interpolation::Cubic) {
    attributes.set({"cubic_coeff_a", mode.cubic_coefficient});
    if (mode.exclude_outside) attributes.set({"exclude_outside", 1});
  }
  return attributes;
}

/// A whole number, or for known sizes a fraction that binary floating point holds exactly.
std::optional<double> exact_scale(Dim in, Dim out) {
  constexpr int64_t kMost = 64;
  if (in.is_constant() && out.is_constant()) {
    require(in.value() > 0 && out.value() > 0, "size {} can't be resized to {}", in, out);
    if (floor_mod(out * kMost, in) != 0) return std::nullopt;
    return static_cast<double>(out.value()) / static_cast<double>(in.value());
  }
  for (int64_t factor = 1; factor <= kMost; ++factor) {
    if (in * factor == out) return factor;
  }
  return std::nullopt;
}

/// Whether the source's kernel, ONNX Runtime and exact arithmetic all pick the same elements.
bool ties_agree(int64_t in, int64_t out, Sampling sampling) {
  constexpr int64_t kLongestChecked = 1 << 20;
  if (in > kLongestChecked || out > kLongestChecked) return false;
  const bool corners = sampling == Sampling::AlignCorners;
  if (corners && out == 1) return true;
  const int64_t span = corners ? in - 1 : in;
  const int64_t steps = corners ? out - 1 : out;
  const auto real = [](int64_t number) { return static_cast<float>(number); };
  for (int64_t i = 0; i < out; ++i) {
    const int64_t halves = (2 * i) + (sampling == Sampling::HalfPixel ? 1 : 0);
    const float index = real(halves) / 2;
    const float source = index * (real(span) / real(steps));
    const float runtime = corners ? index * real(span) / real(steps) : index / (real(out) / real(in));
    const float exact = real(((halves * span) + (corners ? steps : 0)) / (2 * steps));
    const auto rounded = [&](float position) { return corners ? std::round(position) : std::floor(position); };
    if (rounded(source) != exact || rounded(runtime) != exact) return false;
  }
  return true;
}

/// Whether the kernel just repeats every element, as Upsample does in every opset.
bool repeats_elements(Dim in, Dim out, Sampling sampling) {
  const auto scale = exact_scale(in, out);
  if (!scale || *scale != std::floor(*scale)) return false;
  if (*scale == 1) return true;
  if (sampling != Sampling::Asymmetric) return sampling == Sampling::HalfPixel;
  // If the step is rounded down, a position may fall just short of the element that it should reach.
  return static_cast<double>(1.0F / static_cast<float>(*scale)) * *scale >= 1;
}

Value* nearest_indices(Builder& b, Value* in, Value* out, Sampling sampling) {
  Value* half = b.scalar(DType::Float32, 0.5);
  Value* centres = float_range(b, out);
  if (sampling == Sampling::HalfPixel) centres = b.add(centres, half);
  Value* places = b.mul(centres, sampling_step(b, in, out, sampling));
  if (sampling == Sampling::AlignCorners) {
    // Adding 0.5 would round up the number just below it.
    Value* below = b.op("Floor", {places});
    places = b.add(below, b.op("Floor", {b.mul(b.sub(places, below), b.scalar(DType::Float32, 2))}));
  }
  Value* last = b.cast(b.sub(in, b.integer(1)), DType::Float32);
  return b.cast(b.op("Min", {places, last}), DType::Int64);
}

/// The float32 next to `scale` that turns size `in` into `out`, in whichever precision a runtime multiplies.
std::optional<double> scale_giving(Dim in, Dim out, double scale) {
  constexpr double kFinestFraction = 64;
  if (scale * kFinestFraction == std::floor(scale * kFinestFraction)) return scale;
  if (!in.is_constant() || !out.is_constant()) return std::nullopt;
  const auto nearest = static_cast<float>(scale);
  const float below = std::nextafter(nearest, 0.0F);
  for (const float candidate : {nearest, std::nextafter(nearest, INFINITY), below, std::nextafter(below, 0.0F)}) {
    const double product = static_cast<double>(in.value()) * candidate;
    if (static_cast<int64_t>(product) == out && static_cast<int64_t>(static_cast<float>(product)) == out) {
      return candidate;
    }
  }
  return std::nullopt;
}

/// The weights of the elements around a sample that lies `fraction` of the way from one element to the next.
Values interpolation_weights(Builder& b, Value* fraction, const ResizeMode& mode) {
  Value* one = b.real(1);
  Value* rest = b.sub(one, fraction);
  if (mode.interpolation == Interpolation::Linear) return {rest, fraction};
  const double a = mode.cubic_coefficient;
  const auto near = [&](Value* distance) {
    Value* slope = b.sub(times(b, distance, a + 2), b.real(a + 3));
    return b.add(b.mul(slope, b.mul(distance, distance)), one);
  };
  const auto far = [&](Value* beyond, Value* left) { return times(b, b.mul(beyond, b.mul(left, left)), a); };
  return {far(fraction, rest), near(fraction), near(rest), far(rest, fraction)};
}

}  // namespace

std::optional<Reals> exact_scales(const Value* x, const Value* sizes) {
  const auto wanted = elements_of(sizes);
  if (!wanted) return std::nullopt;
  require(std::ssize(*wanted) == x->rank() - kFirstSpatialAxis, "{} sizes don't fit an image of rank {}",
          wanted->size(), x->rank());
  Reals scales;
  for (const Dim size : *wanted) {
    const auto scale = exact_scale(x->dim(kFirstSpatialAxis + std::ssize(scales)), size);
    if (!scale) return std::nullopt;
    scales.push_back(*scale);
  }
  return scales;
}

Value* resize_by(Builder& b, Value* x, const Reals& scales, const ResizeMode& mode) {
  if (scales == Reals(scales.size(), 1)) return x;
  return resize_by(b, x, b.constant(Tensor::of_reals(DType::Float32, {std::ssize(scales)}, scales)), mode);
}

Value* resize_by(Builder& b, Value* x, Value* scales, const ResizeMode& mode) {
  Value* unscaled = b.constant(Tensor::of_reals(DType::Float32, {kFirstSpatialAxis}, Reals(kFirstSpatialAxis, 1)));
  return b.op("Resize", {x, nullptr, b.concat({unscaled, scales}, 0)}, attributes_of(mode));
}

Value* resize_by(Builder& b, Value* x, const Reals& scales, Value* sizes, const ResizeMode& mode) {
  const Shape wanted = elements_of(sizes).value_or(unknown_shape(std::ssize(scales)));
  Reals portable;
  bool may_be_longer = false;
  for (const int64_t axis : spatial_axes(x)) {
    const double scale = scales.at(axis - kFirstSpatialAxis);
    const auto fitting = scale_giving(x->dim(axis), wanted.at(axis - kFirstSpatialAxis), scale);
    // No one float32 gives the source's size at every size. One that is a little larger never gives too few elements.
    auto larger = static_cast<float>(scale);
    if (larger <= scale) larger = std::nextafter(larger, INFINITY);
    portable.push_back(fitting.value_or(larger));
    may_be_longer = may_be_longer || !fitting;
  }
  Value* y = resize_by(b, x, portable, mode);
  return may_be_longer ? b.op("Slice", {y, b.ints(Ints(scales.size(), 0)), sizes, b.ints(spatial_axes(x))}) : y;
}

Value* resize_to(Builder& b, Value* x, Value* sizes, const ResizeMode& mode) {
  if (const auto scales = exact_scales(x, sizes)) return resize_by(b, x, *scales, mode);
  return b.op("Resize", {x, nullptr, nullptr, b.concat({b.sizes_of(x, {0, 1}), sizes}, 0)}, attributes_of(mode));
}

bool may_keep_size(Dim in, Dim out, double scale) {
  if (scale == 1) return false;
  if (in.is_constant() && out.is_constant()) return in == out && in != 1;
  // From 1.5 on only a size of 1 is kept, and all samples of one element are alike.
  return scale > 1 && scale < 1.5;
}

Value* interpolate_axis(Builder& b, Value* x, int64_t axis, Value* count, Value* step, const ResizeMode& mode) {
  Value* half = b.real(0.5);
  Value* numbers = float_range(b, count);
  const bool is_centred = mode.sampling == Sampling::HalfPixel || mode.sampling == Sampling::HalfPixelOrStart;
  Value* places = is_centred ? b.sub(b.mul(b.add(numbers, half), step), half) : b.mul(numbers, step);
  Value* below = b.op("Floor", {places});
  Value* last = b.cast(b.sub(size_of(b, x, axis), b.integer(1)), DType::Float32);
  int64_t offset = mode.interpolation == Interpolation::Linear ? 0 : -1;
  Values terms;
  for (Value* weights : interpolation_weights(b, b.sub(places, below), mode)) {
    Value* sources = b.op("Min", {b.op("Relu", {b.add(below, b.real(static_cast<double>(offset)))}), last});
    Value* neighbours = b.gather(x, b.cast(sources, DType::Int64), axis);
    terms.push_back(b.mul(neighbours, b.unsqueeze(b.cast(weights, x->dtype()), axis_range(1, x->rank() - axis))));
    ++offset;
  }
  return sum_of(b, terms);
}

Value* float_range(Builder& b, Value* count) { return b.cast(positions(b, count), DType::Float32); }

Value* sampling_step(Builder& b, Value* in, Value* out, Sampling sampling) {
  Value* span = b.cast(in, DType::Float32);
  Value* steps = b.cast(out, DType::Float32);
  if (sampling != Sampling::AlignCorners) return b.div(span, steps);
  Value* one = b.scalar(DType::Float32, 1);
  steps = b.op("Max", {b.sub(steps, one), one});
  return b.div(b.sub(span, one), steps);
}

Value* resize_nearest(Builder& b, Value* x, Value* sizes, Sampling sampling, int target_opset) {
  const int64_t rank = x->rank() - kFirstSpatialAxis;
  const Shape wanted = elements_of(sizes).value_or(unknown_shape(rank));
  require(std::ssize(wanted) == rank, "{} sizes don't fit an image of rank {}", wanted.size(), x->rank());
  const auto on_every_axis = [&](const auto& holds) {
    return std::ranges::equal(std::span(x->shape()).subspan(kFirstSpatialAxis), wanted, holds);
  };
  constexpr std::array kWithKernels = {DType::Float32, DType::Float16, DType::Int32, DType::Int8, DType::UInt8};
  if (std::ranges::contains(kWithKernels, x->dtype())) {
    if (on_every_axis([&](Dim in, Dim out) { return repeats_elements(in, out, sampling); })) {
      return resize_to(b, x, sizes, {Interpolation::Nearest, Sampling::Asymmetric});
    }
    const auto agrees = [&](Dim in, Dim out) {
      return in == out || (in.is_constant() && out.is_constant() && ties_agree(in.value(), out.value(), sampling));
    };
    if (target_opset >= 11 && on_every_axis(agrees)) return resize_to(b, x, sizes, {Interpolation::Nearest, sampling});
  }

  for (int64_t i = 0; i < rank; ++i) {
    if (x->dim(kFirstSpatialAxis + i) == wanted[i]) continue;
    Value* in = size_of(b, x, kFirstSpatialAxis + i);
    x = b.gather(x, nearest_indices(b, in, b.gather(sizes, b.integer(i)), sampling), kFirstSpatialAxis + i);
  }
  return x;
}

}  // namespace netgraft
