// Resizing images, and sampling them on a grid.
#include <cmath>

#include "analysis/operands.hpp"
#include "builder/grid_sample.hpp"
#include "builder/resize.hpp"
#include "builder/slicing.hpp"
#include "builder/statistics.hpp"
#include "builder/watcher.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

/// What was asked of one axis. With a scale, samples are 1 / scale apart, whatever the size was rounded to.
struct Resizing {
  Value* size;
  std::optional<double> scale;
};

std::vector<Resizing> read_resizings(Call& c) {
  Value* x = c.self();
  const Ints axes = spatial_axes(x);
  Value* sizes = c.has("output_size") ? c.op("Expand", {c.sizes("output_size"), c.ints({std::ssize(axes)})}) : nullptr;
  if (sizes != nullptr) sizes = stated_image_sizes(c, x, sizes);
  std::vector<Resizing> result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Datum& given = c.has("scale_factors") ? c.arg("scale_factors").items().at(i)
                         : c.has("self")        ? c.arg(c.arguments().size() - axes.size() + i)
                                                : Datum::none();
    Resizing& resizing = result.emplace_back(sizes != nullptr ? c.gather(sizes, c.integer(i)) : nullptr);
    if (!given.is(Kind::None) && given.known_real() > 0) resizing.scale = given.known_real();
    require(resizing.scale < INT32_MAX, "a scale of {} is not possible", resizing.scale.value_or(0));
    if (sizes != nullptr) continue;
    require(resizing.scale.has_value(), "it has neither sizes nor scales");
    Value* size = size_of(c, x, axes[i]);
    resizing.size = *resizing.scale == std::floor(*resizing.scale)
                        ? c.mul(size, c.integer(static_cast<int64_t>(*resizing.scale)))
                        : c.cast(times(c, c.cast(size, DType::Float64), *resizing.scale), DType::Int64);
  }
  return result;
}

Value* sizes_of(Builder& b, const std::vector<Resizing>& resizings) {
  Values sizes;
  for (const Resizing& resizing : resizings) sizes.push_back(as_index_list(b, resizing.size));
  return b.concat(sizes, 0);
}

/// Whether the sizes alone give the same samples.
bool scales_are_exact(const Value* x, const std::vector<Resizing>& resizings) {
  return std::ranges::all_of(spatial_axes(x), [&](int64_t axis) {
    const auto& [size, scale] = resizings[axis - 2];
    const Dim wanted = elements_of(size)->at(0);
    if (!scale || (*scale == std::floor(*scale) && wanted == x->dim(axis) * static_cast<int64_t>(*scale))) return true;
    return wanted.is_constant() && x->dim(axis).is_constant() &&
           static_cast<double>(x->dim(axis).value()) * *scale == static_cast<double>(wanted.value());
  });
}

Value* step_of(Builder& b, Value* in, const Resizing& resizing) {
  return resizing.scale ? b.real(1 / *resizing.scale) : sampling_step(b, in, resizing.size, Sampling::HalfPixel);
}

Result nearest(Call& c) {
  Value* x = c.self();
  const auto resizings = read_resizings(c);
  const bool is_centred = c.name().contains("exact");
  if (scales_are_exact(x, resizings)) {
    return resize_nearest(c, x, sizes_of(c, resizings), is_centred ? Sampling::HalfPixel : Sampling::Asymmetric,
                          c.machine.evaluation.target_opset);
  }
  for (const int64_t axis : spatial_axes(x)) {
    Value* size = resizings[axis - 2].size;
    Value* in = size_of(c, x, axis);
    Value* step = step_of(c, in, resizings[axis - 2]);
    if (x->rank() == 4 && !is_centred) {
      // PyTorch's kernel for small images copies or doubles an axis whenever the sizes allow it.
      constexpr int kLargestSmallImage = 128;
      Value* is_small = compare(c, "Less", c.add(resizings[0].size, resizings[1].size), kLargestSmallImage + 1);
      Value* simplified = c.where(c.op("Equal", {size, in}), c.real(1), step);
      simplified = c.where(c.op("Equal", {size, c.add(in, in)}), c.real(0.5), simplified);
      step = c.where(is_small, simplified, step);
    }
    Value* places = c.mul(c.op("Add", {float_range(c, size), c.scalar(DType::Float32, is_centred ? 0.5 : 0)}), step);
    x = c.gather(x, c.op("Min", {c.cast(places, DType::Int64), c.sub(in, c.integer(1))}), axis);
  }
  return x;
}

/// The weight of each input element in each output element, [out, in]. Shrinking widens the filter.
Value* smoothing_weights(Builder& b, Value* in, Value* out, Value* step, bool is_cubic) {
  const auto number = [&](double value) { return b.scalar(DType::Float32, value); };
  Value* centres = b.mul(b.unsqueeze(b.op("Add", {float_range(b, out), number(0.5)}), {1}), step);
  Value* gaps = b.op("Abs", {b.sub(b.op("Add", {float_range(b, in), number(0.5)}), centres)});
  Value* t = b.div(gaps, b.op("Max", {step, number(1)}));
  const auto polynomial = [&](std::initializer_list<double> coefficients) {
    return std::ranges::fold_left(coefficients, number(0),
                                  [&](Value* sum, double next) { return b.op("Add", {b.mul(sum, t), number(next)}); });
  };
  Value* weights = b.op(
      "Where", {compare(b, "Less", t, 1), is_cubic ? polynomial({1.5, -2.5, 0, 1}) : polynomial({-1, 1}), number(0)});
  if (is_cubic)
    weights = b.op("Where", {b.op("And", {compare(b, "GreaterOrEqual", t, 1), compare(b, "Less", t, 2)}),
                             polynomial({-0.5, 2.5, -4, 2}), weights});
  return b.div(weights, b.reduce("ReduceSum", weights, {1}, true));
}

/// PyTorch's triangle filter for bytes, as [out, in] whole numbers, and how many of their bits are a fraction.
std::pair<Ints, int> fixed_point_weights(int64_t in, int64_t out) {
  constexpr int kMostBits = 22;
  const double step = static_cast<double>(in) / static_cast<double>(out);
  const double shrinking = 1 / std::max(step, 1.0);
  Reals weights;
  for (int64_t row = 0; row < out; ++row) {
    const double centre = step * (static_cast<double>(row) + 0.5);
    double total = 0;
    for (int64_t i = 0; i < in; ++i)
      total += weights.emplace_back(std::max(0.0, 1 - std::abs((static_cast<double>(i) - centre + 0.5) * shrinking)));
    for (double& weight : std::span(weights).last(in)) weight /= total;
  }
  const double largest = std::ranges::max(weights);
  int bits = 0;
  while (bits < kMostBits && std::llround(std::ldexp(largest, bits + 1)) <= INT16_MAX) ++bits;
  Ints codes;
  for (const double weight : weights) codes.push_back(std::llround(std::ldexp(weight, bits)));
  return {codes, bits};
}

/// Each pass rounds to bytes again.
Result smoothed_bytes(Call& c) {
  constexpr int64_t kMostWeights = 1 << 24;
  Value* x = c.cast(c.self(), DType::Int32);
  const auto resizings = read_resizings(c);
  for (const int64_t axis : {3, 2}) {
    const auto& [size, scale] = resizings.at(axis - 2);
    const int64_t in = x->dim(axis).constant().value_or(0);
    const auto out = static_cast<int64_t>(constant_scalar(size).value_or(0));
    require(in > 0 && out > 0 && in <= kMostWeights / out && !scale && !c.flag("align_corners"),
            "bytes are resized only between fixed sizes, without align_corners or a scale; resize floats instead");
    const auto [codes, bits] = fixed_point_weights(in, out);
    Value* weights = c.constant(Tensor::of_ints(DType::Int32, {out, in}, codes));
    x = c.op("MatMul", axis == 3 ? Values{x, c.transpose(weights, {1, 0})} : Values{weights, x});
    x = c.div(c.add(x, c.scalar_like(x, std::ldexp(1, bits - 1))), c.scalar_like(x, std::ldexp(1, bits)));
    x = c.op("Min", {x, c.scalar_like(x, UINT8_MAX)});
  }
  return c.cast(x, DType::UInt8);
}

Result smoothed(Call& c) {
  Value* x = c.self();
  if (x->dtype() == DType::UInt8 && !c.name().contains("cubic")) return smoothed_bytes(c);
  require(is_float(x->dtype()), "interpolating integers is not supported");
  const bool aligns = c.flag("align_corners");
  const auto resizings = read_resizings(c);
  for (const int64_t axis : {3, 2}) {
    const auto& [size, scale] = resizings.at(axis - 2);
    Value* in = size_of(c, x, axis);
    Value* step = sampling_step(c, in, size, aligns ? Sampling::AlignCorners : Sampling::HalfPixel);
    if (aligns) step = c.mul(step, c.cast(compare(c, "Greater", size, 1), DType::Float32));
    if (scale && !aligns) step = c.op("Where", {c.op("Equal", {size, in}), step, c.scalar(DType::Float32, 1 / *scale)});
    Value* weights = c.cast(smoothing_weights(c, in, size, step, c.name().contains("cubic")), x->dtype());
    x = c.op("MatMul", axis == 3 ? Values{x, c.transpose(weights, {1, 0})} : Values{weights, x});
  }
  return x;
}

/// The scales for one Resize, if that takes PyTorch's samples. An axis that keeps its size is copied by the linear
/// kernels, and resampled by the cubic one.
std::optional<Reals> scales_for_resize(Call& c, const std::vector<Resizing>& resizings, bool is_cubic) {
  const Value* x = c.self();
  Reals scales;
  for (const int64_t axis : spatial_axes(x)) {
    const auto& [size, scale] = resizings[axis - 2];
    if (!scale) return std::nullopt;
    const Dim in = x->dim(axis);
    const Dim out = elements_of(size)->at(0);
    const bool is_known = in.is_constant() && out.is_constant();
    if (!is_cubic && in == out) {
      scales.push_back(1);
      continue;
    }
    const bool follows_scale =
        is_known ? out == static_cast<int64_t>(static_cast<double>(in.value()) * *scale) : !c.has("output_size");
    if (!follows_scale || may_keep_size(in, out, *scale)) return std::nullopt;
    scales.push_back(*scale);
  }
  return scales;
}

Result interpolated(Call& c) {
  Value* x = c.self();
  require(is_float(x->dtype()), "interpolating integers is not supported");
  const auto resizings = read_resizings(c);
  const bool aligns = c.flag("align_corners");
  const ResizeMode mode{c.name().contains("cubic") ? Interpolation::Cubic : Interpolation::Linear,
                        aligns ? Sampling::AlignCorners : Sampling::HalfPixel};
  Value* sizes = sizes_of(c, resizings);
  if (aligns || scales_are_exact(x, resizings)) return resize_to(c, x, sizes, mode);
  const bool is_cubic = mode.interpolation == Interpolation::Cubic;
  if (const auto scales = scales_for_resize(c, resizings, is_cubic)) return resize_by(c, x, *scales, sizes, mode);
  for (const int64_t axis : spatial_axes(x) | std::views::reverse) {
    const Resizing& resizing = resizings[axis - 2];
    Value* in = size_of(c, x, axis);
    Value* step = step_of(c, in, resizing);
    if (!is_cubic) step = c.where(c.op("Equal", {resizing.size, in}), c.real(1), step);
    x = interpolate_axis(c, x, axis, resizing.size, step, mode);
  }
  return x;
}

/// Scripts before PyTorch 1.5 call this in the place of F.interpolate.
Result old_interpolate(Call& c) {
  const int64_t rank = c.self()->rank() - 2;
  const std::string mode = c.text_arg("mode");
  Datum sizes = c.arg("size");
  if (!c.has("size")) {
    Data items;
    for (int64_t i = 0; i < rank; ++i) {
      const Datum& scale =
          c.arg("scale_factor").is_sequence() ? c.arg("scale_factor").items().at(i) : c.arg("scale_factor");
      items.push_back(c.machine.call("aten::floor",
                                     {c.machine.call("aten::mul", {Datum::of(size_of(c, c.self(), 2 + i)), scale})}));
    }
    sizes = c.heap().list(items);
  }
  const bool uses_scales = !c.has("size") && c.has("recompute_scale_factor") && !c.flag("recompute_scale_factor");
  require(!uses_scales, "recompute_scale_factor=False is not supported");
  if (mode == "area") return c.machine.call(fmt::format("aten::adaptive_avg_pool{}d", rank), {c.arg(0), sizes});
  const std::string op = fmt::format("aten::upsample_{}{}d", mode, rank);
  require(!overloads_of(op).empty(), "the mode '{}' is not supported at rank {}", mode, rank + 2);
  return c.machine.call(
      op, mode == "nearest" ? Data{c.arg(0), sizes} : Data{c.arg(0), sizes, Datum::of(c.flag("align_corners"))});
}

Result grid_sample(Call& c) {
  const auto choice = [&](std::string_view name, const Strings& names) {
    return names[normalize_axis(c.int_arg(name), std::ssize(names))];
  };
  return sample_grid(c, c.self(), c.tensor("grid"),
                     {.mode = choice("interpolation_mode", {"linear", "nearest", "cubic"}),
                      .padding = choice("padding_mode", {"zeros", "border", "reflection"}),
                      .aligns_corners = c.flag("align_corners")});
}

Result affine_grid(Call& c) {
  Value* theta = c.self();
  Value* sizes = c.sizes("size");
  const bool aligns = c.flag("align_corners");
  if (aligns) {
    // An axis of one element has coordinate 0 in PyTorch, and lies at a corner in ONNX. Theta lists the last axis
    // first.
    Value* is_spread = compare(c, "Greater", flipped(c, c.slice(sizes, 0, 2), {0}), 1);
    if (constant_scalar(all_true(c, is_spread, {0}, false)) != 1) {
      theta = c.mul(theta, c.concat({c.cast(is_spread, theta->dtype()), c.cast(c.ints({1}), theta->dtype())}, 0));
    }
  }
  return c.op("AffineGrid", {theta, sizes}, {{"align_corners", aligns}});
}

}  // namespace

Family resampling_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d "
       "_upsample_nearest_exact3d",
       "input, output_size, scale_factors:L?", nearest},
      {"upsample_nearest1d _upsample_nearest_exact1d", "self, output_size, scales=None", nearest},
      {"upsample_nearest2d _upsample_nearest_exact2d", "self, output_size, scales_h=None, scales_w=None", nearest},
      {"upsample_nearest3d _upsample_nearest_exact3d", "self, output_size, scales_d=None, scales_h=None, scales_w=None",
       nearest},
      {"upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d",
       "input, output_size, align_corners, scale_factors:L?", interpolated},
      {"upsample_linear1d", "self, output_size, align_corners, scales=None", interpolated},
      {"upsample_bilinear2d upsample_bicubic2d", "self, output_size, align_corners, scales_h=None, scales_w=None",
       interpolated},
      {"upsample_trilinear3d", "self, output_size, align_corners, scales_d=None, scales_h=None, scales_w=None",
       interpolated},
      {"_upsample_bilinear2d_aa _upsample_bicubic2d_aa", "input, output_size, align_corners, scale_factors:L?",
       smoothed},
      {"_upsample_bilinear2d_aa _upsample_bicubic2d_aa",
       "self, output_size, align_corners, scales_h=None, scales_w=None", smoothed},
      {"__interpolate",
       "input, size=None, scale_factor=None, mode=nearest, align_corners=None, recompute_scale_factor=None, "
       "antialias=False",
       old_interpolate},
      {"grid_sampler grid_sampler_2d grid_sampler_3d", "input, grid, interpolation_mode, padding_mode, align_corners",
       grid_sample},
      {"affine_grid_generator", "theta, size, align_corners", affine_grid},
  });
  return kOperators;
}

}  // namespace netgraft::torch
