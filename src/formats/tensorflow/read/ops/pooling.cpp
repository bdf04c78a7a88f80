// Pooling, and the other operators that slide a window over an image.
#include <algorithm>
#include <array>
#include <ranges>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"
#include "formats/tensorflow/read/ops/pooling.hpp"
#include "formats/tensorflow/read/ops/rounding.hpp"

namespace netgraft::tensorflow {
namespace {

Window pooling_window(Context& c, const DataFormat& format, const Ints& kernel, const Ints& strides) {
  return padded_window(c, format, format.spatial_entries(kernel, "ksize"), format.spatial_entries(strides, "strides"),
                       Ints(format.rank - 2, 1));
}

bool feeds_convolution(const Node& node) {
  constexpr size_t kMostSteps = 16;
  std::vector<const Node*> nodes{&node};
  for (size_t next = 0; next < std::min(nodes.size(), kMostSteps); ++next) {
    if (nodes[next]->op.contains("Conv") && !nodes[next]->op.contains("Convert")) return true;
    if (nodes[next]->output_count() == 0) continue;
    for (const Use& use : nodes[next]->output()->uses()) nodes.push_back(use.user);
  }
  return false;
}

/// The maximum of every `count` channels in a row.
Value* max_over_channels(Context& c, Value* x, int64_t count) {
  c.choice_attr("padding", {"VALID", "SAME"});  // The windows must fit, so there is no padding either way.
  c.ignore("explicit_paddings");                // It goes with EXPLICIT, which is refused here.
  require(count > 0, "its ksize must be positive");
  return c.reduce("ReduceMax", c.reshape(of_rank(c, x, 4), {0, 0, 0, -1, count}), {4}, false);
}

Value* max_pool_with(Context& c, const DataFormat& format, const Ints& kernel, const Ints& strides) {
  Value* x = exactly_as_float(c, c.input(0));
  const bool across_channels = !format.channels_first && kernel.size() == 4 && kernel == strides && kernel[3] != 1 &&
                               kernel == Ints{1, 1, 1, kernel[3]};
  if (across_channels) return c.cast(max_over_channels(c, x, kernel[3]), c.input(0)->dtype());
  require(is_float(x->dtype()), "ONNX can't pool {}", x->dtype());
  const Window window = pooling_window(c, format, kernel, strides);
  x = format.to_onnx(c, x);
  Value* y = without_partial_windows(c, x, max_pool(c, x, window), window);
  return c.cast(format.from_onnx(c, y), c.input(0)->dtype());
}

template <int64_t rank>
Outputs max_pooling(Context& c) {
  return max_pool_with(c, data_format(c, rank), c.ints_attr("ksize"), c.ints_attr("strides"));
}

Outputs max_pooling_v2(Context& c) {
  return max_pool_with(c, data_format(c, 4), c.ints_input(1, "ksize"), c.ints_input(2, "strides"));
}

template <int64_t rank>
Outputs average_pooling(Context& c) {
  const DataFormat format = data_format(c, rank);
  const Window window = pooling_window(c, format, c.ints_attr("ksize"), c.ints_attr("strides"));
  Value* x = format.to_onnx(c, c.input(0));
  if (is_rounded_later(c) && x->dtype() == DType::Float32) return format.from_onnx(c, average_in_order(c, x, window));
  return format.from_onnx(c, without_partial_windows(c, x, average_pool(c, x, window), window));
}

/// Turns positions in the flattened [N, C, H, W] tensor `x` into those in [H, W, C] or [N, H, W, C].
Value* channels_last_positions(Builder& b, Value* positions, Value* x, bool with_batch) {
  Value* channels = b.sizes_of(x, {1});
  Value* height = b.sizes_of(x, {2});
  Value* area = b.mul(height, b.sizes_of(x, {3}));
  Value* plane = b.div(positions, area);
  Value* image = b.div(plane, channels);
  Value* channel = b.sub(plane, b.mul(image, channels));
  Value* pixel = b.sub(positions, b.mul(plane, area));
  if (with_batch) pixel = b.add(pixel, b.mul(image, area));
  return b.add(b.mul(pixel, channels), channel);
}

Outputs max_pooling_with_positions(Context& c) {
  const DataFormat format{4};
  const DType index_type = c.dtype_attr("Targmax", DType::Int64);
  const bool with_batch = c.flag("include_batch_in_index");
  if (!c.is_output_used(1)) return max_pool_with(c, format, c.ints_attr("ksize"), c.ints_attr("strides"));
  Value* x = format.to_onnx(c, exactly_as_float(c, c.input(0)));
  const auto window = portable_window(x, pooling_window(c, format, c.ints_attr("ksize"), c.ints_attr("strides")));
  require(window.has_value(), "with SAME padding and a stride beyond its window, fix the size with --input-shapes");
  const Values found = c.op_n("MaxPool", {x}, 2, attributes_of(*window));
  return {c.cast(format.from_onnx(c, found[0]), c.input(0)->dtype()),
          c.cast(format.from_onnx(c, channels_last_positions(c, found[1], x, with_batch)), index_type)};
}

/// Replaces `axis` by two: the windows along it, and the elements of each.
Value* unfold_axis(Builder& b, Value* x, int64_t axis, const Window& window, size_t window_axis) {
  const int64_t kernel = window.kernel[window_axis];
  const int64_t stride = window.strides[window_axis];
  if (stride == kernel && window.extent(window_axis) == kernel && floor_mod(x->dim(axis), kernel) == 0) {
    if (const auto rest = to_ints(std::span(x->shape()).subspan(axis + 1))) {
      Ints shape(axis, 0);
      shape.insert(shape.end(), {floor_div(x->dim(axis), kernel).constant().value_or(-1), kernel});
      shape.insert(shape.end(), rest->begin(), rest->end());
      return b.reshape(x, shape);
    }
  }
  Value* size = size_of(b, x, axis);
  return b.gather(x, window_places(b, size, b.integer(kernel), b.integer(stride), window.dilations[window_axis]), axis);
}

Outputs extract_patches(Context& c) {
  const DataFormat format{4};
  const auto list = [&](const char* name) { return format.spatial_entries(c.ints_attr(name), name); };
  const Window window = padded_window(c, format, list("ksizes"), list("strides"), list("rates"));
  Value* x = pad_for_window(c, of_rank(c, c.input(0), 4), window, 1);
  Value* windows = unfold_axis(c, unfold_axis(c, x, 2, window, 1), 1, window, 0);
  const Dim depth = x->dim(3) * window.kernel[0] * window.kernel[1];
  return c.reshape(c.transpose(windows, {0, 1, 3, 2, 4, 5}), {0, 0, 0, depth.constant().value_or(-1)});
}

}  // namespace

Family pooling_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AvgPool", average_pooling<4>},
      {"AvgPool3D", average_pooling<5>},
      {"ExtractImagePatches", extract_patches},
      {"MaxPool", max_pooling<4>},
      {"MaxPool3D", max_pooling<5>},
      {"MaxPoolV2", max_pooling_v2},
      {"MaxPoolWithArgmax", max_pooling_with_positions},
  });
  return kTranslators;
}

Value* without_partial_windows(Context& c, Value* image, Value* pooled, const Window& window) {
  if (window.pads_automatically()) return pooled;
  Ints axes;
  Ints least_sizes;
  bool is_empty = false;
  for (size_t i = 0; i < window.rank(); ++i) {
    const auto axis = static_cast<int64_t>(2 + i);
    const int64_t least = window.extent(i) - window.pads[i] - window.pads[window.rank() + i];
    const auto size = image->dim(axis).constant();
    if (least <= 1 || window.strides[i] == 1 || (size && *size >= least)) continue;
    axes.push_back(axis);
    least_sizes.push_back(least);
    is_empty = is_empty || size.has_value();
  }
  if (is_empty) return c.fill(c.sizes_of(pooled, all_axes(pooled)), c.scalar_like(pooled, 0));
  // ONNX Runtime can't convolve an empty image, and a Slice between layers would slow it down at every other size.
  if (axes.empty() || feeds_convolution(c.source())) return pooled;
  if (c.target_opset() < 10) {
    // Slice takes only fixed positions there.
    for (const auto [axis, least] : std::views::zip(axes, least_sizes)) {
      Value* is_large = c.op("Greater", {c.cast(c.sizes_of(image, {axis}), DType::Float32), c.real(least - 1)});
      pooled = c.op("Compress", {pooled, c.op("Expand", {is_large, c.sizes_of(pooled, {axis})})}, {{"axis", axis}});
    }
    return pooled;
  }
  Value* sizes = c.sizes_of(image, axes);
  Value* ends = c.mul(c.div(sizes, c.ints(least_sizes)), sizes);
  return c.op("Slice", {pooled, c.ints(Ints(axes.size(), 0)), ends, c.ints(axes)});
}

}  // namespace netgraft::tensorflow
