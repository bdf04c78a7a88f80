// Padding, and the operators that move the pixels and channels of images around.
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/pooling.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "formats/paddle/read/ops/layers.hpp"

namespace netgraft::paddle {
namespace {

/// `amounts` has a pair for each of `axes`.
Value* padded(Context& c, Value* amounts, const Ints& axes, Value* value) {
  Value* x = c.input(0);
  const int64_t count = length_of_list(amounts, "paddings");
  require(count == 2 * std::ssize(axes), "{} paddings don't fit {} axes", count, axes.size());
  Ints sources(2 * x->rank(), count);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t axis = normalize_axis(axes[i], x->rank());
    sources[axis] = 2 * i;
    sources[x->rank() + axis] = (2 * i) + 1;
  }
  Value* pads = c.gather(c.concat({amounts, c.ints({0})}, 0), c.ints(sources));
  const std::string mode = c.choice_attr("mode", {"constant", "reflect", "replicate", "edge", "circular"});
  if (mode == "constant") return c.op("Pad", {x, pads, value});
  if (mode != "circular") return c.op("Pad", {x, pads}, {{"mode", mode == "replicate" ? "edge" : mode}});
  // ONNX Runtime's "wrap" reads outside an axis that is shorter than its padding.
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    Value* before = c.gather(amounts, c.integer(2 * i));
    Value* after = c.gather(amounts, c.integer((2 * i) + 1));
    if (constant_scalar(before) == 0 && constant_scalar(after) == 0) continue;
    x = c.gather(x, padding_sources(c, "wrap", size_of(c, x, axes[i]), before, after), axes[i]);
  }
  return x;
}

Outputs pad(Context& c) {
  Value* amounts = c.ints(c.ints_attr("paddings"));
  return padded(c, amounts, all_axes(c.input(0)), scalar_argument(c, 1, "pad_value", c.input(0)->dtype(), 0));
}

/// pad2d lists its axes from the first, and pad3d from the last.
Outputs pad_image(Context& c) {
  Ints axes = c.source_op() == "pad2d" ? Ints{2, 3} : Ints{4, 3, 2};
  if (is_channels_last(c)) {
    for (int64_t& axis : axes) --axis;
  }
  Value* amounts = required_ints(c, 1, "paddings");
  return padded(c, amounts, axes, c.scalar_like(c.input(0), number_attr(c, either_name(c, "pad_value", "value"), 0)));
}

/// Y, padded at the ends to the shape of X.
Outputs pad_like(Context& c) {
  Value* y = c.input(1);
  const Values amounts{c.ints(Ints(y->rank(), 0)), c.op("Sub", {c.shape_of(c.input(0)), c.shape_of(y)})};
  return c.op("Pad", {y, c.concat(amounts, 0), c.scalar_like(y, c.real_attr("pad_value", 0))});
}

/// A size of -1 reaches to the end.
Value* cropped(Context& c, Value* sizes) {
  Value* x = c.input(0);
  Value* starts = ints_argument(c, 2, "offsets");
  if (starts == nullptr || starts->shape() == Shape{0}) starts = c.ints(Ints(x->rank(), 0));
  Value* ends = c.op("Where", {compare(c, "Less", sizes, 0), c.shape_of(x), c.add(starts, sizes)});
  return c.op("Slice", {x, starts, ends});
}

Outputs crop(Context& c) { return cropped(c, required_ints(c, 1, "shape")); }

Outputs crop_like(Context& c) {
  if (c.optional_input(1) == nullptr) return crop(c);
  c.ignore("shape");  // The tensor overrides it.
  return cropped(c, c.shape_of(c.input(1)));
}

int64_t positive_attr(Context& c, std::string_view name) {
  const int64_t value = c.int_attr(name, 1);
  require(value > 0 && value <= INT32_MAX, "{} {} is out of range", name, value);
  return value;
}

Outputs pixel_shuffle(Context& c) {
  const Attributes attributes{{"blocksize", positive_attr(c, "upscale_factor")}, {"mode", std::string("CRD")}};
  return in_layout(c, c.op("DepthToSpace", {image_input(c)}, attributes));
}

Outputs pixel_unshuffle(Context& c) {
  const int64_t factor = positive_attr(c, "downscale_factor");
  return in_layout(
      c, shuffle_channels(c, c.op("SpaceToDepth", {image_input(c)}, {{"blocksize", factor}}), factor * factor));
}

Outputs channel_shuffle(Context& c) {
  const int64_t groups = positive_attr(c, either_name(c, "groups", "group"));
  return in_layout(c, shuffle_channels(c, image_input(c), groups));
}

Window patch_window(Context& c, const Ints& kernel) {
  Window window = plain_window(kernel);
  window.strides = c.ints_attr("strides", window.strides);
  window.dilations = c.ints_attr("dilations", window.dilations);
  window.pads = c.ints_attr("paddings", window.pads);
  return window;
}

Outputs unfold(Context& c) { return image_to_columns(c, c.input(0), patch_window(c, c.ints_attr("kernel_sizes"))); }

Outputs fold(Context& c) {
  Value* sizes = c.ints(c.ints_attr("output_sizes"));
  return columns_to_image(c, c.input(0), sizes, patch_window(c, c.ints_attr("kernel_sizes")));
}

Outputs image_to_sequence(Context& c) {
  c.ignore("out_stride");  // It goes with the operand Y, which is refused.
  Value* rows = c.transpose(patches_of(c, c.input(0), patch_window(c, c.ints_attr("kernels"))), {0, 3, 5, 1, 2, 4});
  return merge_axes(c, merge_axes(c, rows, 3, 6), 0, 3);
}

/// One share of the channels comes from the frame before, and another from the frame after.
Outputs temporal_shift(Context& c) {
  Value* x = image_input(c);
  require(x->rank() == 4, "it takes images with two spatial axes");
  const int64_t frames = positive_attr(c, "seg_num");
  const double ratio = c.real_attr("shift_ratio", 0.25);
  Value* channels = c.cast(c.sizes_of(x, {1}), DType::Float32);
  const Values bounds{c.ints({0}), c.cast(times(c, channels, ratio), DType::Int64),
                      c.cast(times(c, channels, 2 * ratio), DType::Int64), c.ints({INT64_MAX})};
  Value* clips = c.pad(split_axis(c, x, 0, -1, frames), {0, 1, 0, 0, 0, 0, 1, 0, 0, 0});
  Values parts;
  for (const int64_t first : {0, 2, 1}) {
    Value* moved = c.slice(clips, 1, first, first + frames);
    parts.push_back(c.op("Slice", {moved, bounds[parts.size()], bounds[parts.size() + 1], c.ints({2})}));
  }
  Value* joined = c.concat(parts, 2);
  return in_layout(c, reshape_to(c, joined, c.shape_of(x)));
}

}  // namespace

Family rearrange_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"channel_shuffle", "channel_shuffle shuffle_channel", channel_shuffle},
      {"crop", "crop_tensor", crop, "X Shape|ShapeTensor Offsets|OffsetsTensor"},
      {"", "crop", crop_like, "X Y Offsets"},
      {"fold", "fold", fold, "X", "Y"},
      {"", "im2sequence", image_to_sequence},
      {"pad", "pad", pad, "X pad_value"},
      {"pad3d", "pad2d pad3d", pad_image, "X Paddings"},
      {"", "pad_constant_like", pad_like, "X Y"},
      {"pixel_shuffle", "pixel_shuffle", pixel_shuffle},
      {"pixel_unshuffle", "pixel_unshuffle", pixel_unshuffle},
      {"temporal_shift", "temporal_shift", temporal_shift},
      {"unfold", "unfold", unfold, "X", "Y"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
