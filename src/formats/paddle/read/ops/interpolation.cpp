// Resizing. The first generation of these operators spaces its samples by the sizes. The second, which has "_v2" in a
// ProgramDesc and is the only one in PIR, spaces them by the scale wherever it is given one.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/resize.hpp"
#include "builder/watcher.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "formats/paddle/read/ops/layers.hpp"

namespace netgraft::paddle {
namespace {

enum Operand : uint8_t { kOutSize = 1, kSizeList, kScale };

struct Target {
  Value* sizes;
  /// A real vector, or null if the sizes space the samples.
  Value* scales = nullptr;
};

bool is_whole(double number) { return number == std::floor(number); }

std::optional<Reals> known_scales(const Value* scales) {
  return scales->constant ? std::optional(scales->constant->reals()) : std::nullopt;
}

/// One for each spatial axis. Null if the operator has none.
Value* read_scales(Context& c, int64_t rank) {
  Value* scales = c.optional_input(kScale);
  if (scales == nullptr) {
    const Reals listed = numbers_attr(c, "scale");
    if (std::ranges::none_of(listed, [](double scale) { return scale > 0; })) return nullptr;
    // Paddle multiplies in the precision that it stored.
    const bool is_single = std::ranges::all_of(listed, [](double scale) { return scale == static_cast<float>(scale); });
    scales = c.constant(Tensor::of_reals(is_single ? DType::Float32 : DType::Float64, {std::ssize(listed)}, listed));
  }
  scales = flattened(c, scales);
  if (scales->shape() != Shape{rank}) scales = c.op("Expand", {scales, c.ints({rank})});
  for (const double scale : known_scales(scales).value_or(Reals())) {
    require(scale > 0 && scale < INT32_MAX, "its scale {} is out of range", scale);
  }
  return scales;
}

Value* scaled_sizes(Builder& b, Value* x, Value* scales) {
  Value* sizes = b.sizes_of(x, spatial_axes(x));
  // In integers, shape inference can follow.
  const auto known = known_scales(scales);
  if (known && std::ranges::all_of(*known, is_whole)) return b.mul(sizes, b.cast(scales, DType::Int64));
  return b.cast(b.mul(b.cast(sizes, scales->dtype()), scales), DType::Int64);
}

Target read_target(Context& c, Value* x, bool scales_space_samples) {
  const int64_t rank = std::ssize(spatial_axes(x));
  require(rank <= 3, "it can't resize {} axes", rank);
  Ints stated{c.int_attr("out_d", 0), c.int_attr("out_h", 0), c.int_attr("out_w", 0)};
  stated.erase(stated.begin(), stated.end() - rank);
  c.ignore("scale");  // Any operand overrides it.
  if (Value* sizes = ints_argument(c, kSizeList, "")) return {stated_image_sizes(c, x, sizes)};
  Value* scales = read_scales(c, rank);
  if (Value* sizes = ints_argument(c, kOutSize, "")) {
    require(scales == nullptr || !scales_space_samples, "it has both a scale and an output size");
    return {stated_image_sizes(c, x, sizes)};
  }
  if (scales != nullptr) return {scaled_sizes(c, x, scales), scales_space_samples ? scales : nullptr};
  require(std::ranges::min(stated) > 0, "it has neither a scale nor an output size");
  return {stated_image_sizes(c, x, c.ints(stated))};
}

/// Whether no size is rounded, so that the sizes say all that the scales do.
bool scales_are_exact(const Value* x, const Target& target) {
  const auto exact = exact_scales(x, target.sizes);
  return exact && exact == known_scales(target.scales);
}

/// If no size changes, Paddle copies, whatever the scale. `factors` are float32.
Value* ones_if_unchanged(Builder& b, Value* x, const Target& target, Value* factors) {
  const auto known = known_scales(target.scales);
  if (known && (std::ranges::min(*known) < 1 || std::ranges::max(*known) >= 2)) return factors;
  Value* sizes = b.cast(b.sizes_of(x, spatial_axes(x)), DType::Float32);
  Value* change = b.reduce("ReduceL1", b.sub(b.cast(target.sizes, DType::Float32), sizes), {0}, false);
  return b.where(compare(b, "Greater", change, 0), factors, b.scalar(DType::Float32, 1));
}

/// Runtimes divide by the scale where Paddle multiplies by its inverse, and then may pick the other neighbour.
Value* nearest_by_scale(Builder& b, Value* x, const Target& target) {
  const auto known = known_scales(target.scales);
  if (known && std::ranges::all_of(*known, [](double scale) { return is_whole(std::log2(scale)); })) {
    return resize_by(b, x, *known, {Interpolation::Nearest, Sampling::Asymmetric});
  }
  Value* steps = ones_if_unchanged(b, x, target, b.cast(b.op("Reciprocal", {target.scales}), DType::Float32));
  for (const int64_t axis : spatial_axes(x)) {
    Value* entry = b.integer(axis - 2);
    Value* places = b.op("Mul", {float_range(b, b.gather(target.sizes, entry)), b.gather(steps, entry)});
    x = b.gather(x, b.cast(places, DType::Int64), axis);
  }
  return x;
}

/// Half-pixel sampling, but for an axis that shrinks to one element, which Paddle samples at its start.
Sampling centred_sampling(const Context& c, const Value* x, const Target& target) {
  // Paddle 3 makes that exception for two spatial axes only.
  if (is_pir(c) && x->rank() != 4) return Sampling::HalfPixel;
  const auto scales = exact_scales(x, target.sizes);
  const auto sizes = constant_ints(target.sizes);
  const bool is_safe = (scales && std::ranges::min(*scales) >= 1) || (sizes && !std::ranges::contains(*sizes, 1));
  return is_safe ? Sampling::HalfPixel : Sampling::HalfPixelOrStart;
}

/// Whether one Resize takes Paddle's samples at every size.
bool fits_one_resize(const Value* x, const Target& target, const ResizeMode& mode) {
  const Shape sizes = elements_of(target.sizes).value_or(unknown_shape(x->rank() - 2));
  const auto scales = target.scales != nullptr ? known_scales(target.scales) : std::nullopt;
  bool may_keep_all = scales.has_value();
  bool may_move_kept = false;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Dim in = x->shape()[2 + i];
    const bool may_be_lone = mode.sampling == Sampling::HalfPixelOrStart && !sizes[i].differs_from(1);
    // Paddle takes a lone cubic sample half an element before the start.
    if (may_be_lone && mode.interpolation == Interpolation::Cubic) return false;
    if (!scales) continue;
    // Where rounding decides between one sample and two, a runtime may take two, and so start elsewhere.
    const double scale = (*scales)[i];
    const double nearly_two = std::round(2 / scale) * scale;
    if (may_be_lone && !in.is_constant() && nearly_two < 2 && nearly_two > 2 - 1e-6) return false;
    may_keep_all = may_keep_all && scale >= 1 && scale < 2 && !in.differs_from(sizes[i]);
    may_move_kept = may_move_kept || may_keep_size(in, sizes[i], scale);
  }
  return !may_keep_all || !may_move_kept;
}

Value* interpolate_each_axis(Builder& b, Value* x, const Target& target, const ResizeMode& mode) {
  Value* sizes = b.cast(target.sizes, DType::Float32);
  Value* steps = target.scales != nullptr ? b.cast(b.op("Reciprocal", {target.scales}), DType::Float32)
                                          : b.div(b.cast(b.sizes_of(x, spatial_axes(x)), DType::Float32), sizes);
  if (mode.sampling == Sampling::HalfPixelOrStart) steps = b.where(compare(b, "Greater", sizes, 1), steps, b.real(0));
  if (target.scales != nullptr) steps = ones_if_unchanged(b, x, target, steps);
  for (const int64_t axis : spatial_axes(x) | std::views::reverse) {
    Value* entry = b.integer(axis - 2);
    x = interpolate_axis(b, x, axis, b.gather(target.sizes, entry), b.gather(steps, entry), mode);
  }
  return x;
}

Value* resize(Context& c, Value* x, Interpolation interpolation) {
  const bool aligns_corners = c.flag("align_corners", true);
  const bool is_centred = c.int_attr("align_mode", 1) == 0 || interpolation == Interpolation::Cubic;
  Target target = read_target(c, x, !aligns_corners && (is_pir(c) || c.source_op().ends_with("_v2")));
  if (elements_of(target.sizes) == Shape(x->shape().begin() + 2, x->shape().end())) return x;
  if (target.scales != nullptr && scales_are_exact(x, target)) target.scales = nullptr;

  ResizeMode mode{interpolation, aligns_corners ? Sampling::AlignCorners : Sampling::Asymmetric};
  if (interpolation == Interpolation::Nearest) {
    return target.scales != nullptr ? nearest_by_scale(c, x, target)
                                    : resize_nearest(c, x, target.sizes, mode.sampling, c.target_opset());
  }
  if (!aligns_corners && is_centred) mode.sampling = centred_sampling(c, x, target);
  if (!fits_one_resize(x, target, mode)) return interpolate_each_axis(c, x, target, mode);
  if (target.scales == nullptr) return resize_to(c, x, target.sizes, mode);
  if (const auto scales = known_scales(target.scales)) return resize_by(c, x, *scales, target.sizes, mode);
  return resize_by(c, x, ones_if_unchanged(c, x, target, c.cast(target.scales, DType::Float32)), mode);
}

/// All of these operators share one kernel, which goes by the attribute and not by the name.
Outputs interpolate(Context& c) {
  const std::string method = c.choice_attr("interp_method", {"bilinear", "linear", "trilinear", "bicubic", "nearest"});
  const Interpolation interpolation = method == "nearest"   ? Interpolation::Nearest
                                      : method == "bicubic" ? Interpolation::Cubic
                                                            : Interpolation::Linear;
  return in_layout(c, resize(c, image_input(c), interpolation));
}

}  // namespace

Family interpolation_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"bicubic_interp bilinear_interp linear_interp nearest_interp trilinear_interp",
       "bicubic_interp bilinear_interp linear_interp nearest_interp trilinear_interp bicubic_interp_v2 "
       "bilinear_interp_v2 linear_interp_v2 nearest_interp_v2 trilinear_interp_v2",
       interpolate, "X OutSize SizeTensor Scale"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
