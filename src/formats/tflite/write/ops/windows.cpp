// Convolution, pooling and resizing. Each stands between two transposes, for the layout pass to cancel.
#include "builder/windows.hpp"

#include <ranges>

#include "builder/pooling.hpp"
#include "builder/slicing.hpp"
#include "formats/tflite/write/mapping.hpp"

namespace netgraft::tflite {
namespace {

constexpr int kSame = 0;
constexpr int kValid = 1;

/// `shape` is that of the result with its channels first.
Value* on_image(Mapping& c, std::string_view op, Values operands, const Attributes& options, Shape shape,
                size_t image = 0) {
  operands[image] = c.channels_last(operands[image]);
  std::ranges::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return c.channels_first(c.emit_as({operands[image]->dtype(), shape}, op, operands, options));
}

void set_along_axes(Attributes& options, std::string_view name, const Ints& values) {
  for (const auto [axis, value] : std::views::zip(std::string_view("dhw").substr(3 - values.size()), values))
    options.set({fmt::format("{}_{}", name, axis), value});
}

/// Whether TFLite's SAME pads as the window does. Padding that no window reaches makes no difference.
bool is_same(const Value* x, const Window& window) {
  if (window.pads_automatically()) return true;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const auto size = stride == 1 ? window.extent(axis) : x->dim(2 + static_cast<int64_t>(axis)).constant();
    if (!size) return false;
    const int64_t count = (*size + stride - 1) / stride;
    const int64_t total = std::max<int64_t>(((count - 1) * stride) + window.extent(axis) - *size, 0);
    const int64_t spare = window.pads[axis] + window.pads[window.rank() + axis] + *size - window.extent(axis);
    if (window.pads[axis] != total / 2 || spare < 0 || (spare / stride) + 1 != count) return false;
  }
  return true;
}

bool has_padding(const Window& window) {
  return window.pads_automatically() || window.pads != Ints(window.pads.size(), 0);
}

Attributes options_for(const Window& window, int padding) {
  Attributes options{{"padding", padding}};
  set_along_axes(options, "stride", window.strides);
  return options;
}

Value* bias_or_zeros(Mapping& c) {
  return c.node.input(2) != nullptr ? c.input(2) : c.fill(c.sizes_of(c.input(1), {0}), c.real(0));
}

Value* group_by_group(Mapping& c, int64_t groups) {
  constexpr int64_t kMostGroups = 1024;
  require(groups <= kMostGroups, "with three spatial axes it can have at most {} groups", kMostGroups);
  Attributes attributes = c.attributes;
  attributes.erase("group");
  Values parts;
  for (const auto [x, weights, bias] :
       std::views::zip(c.split_evenly(c.input(), 1, groups), c.split_evenly(c.input(1), 0, groups),
                       c.split_evenly(bias_or_zeros(c), 0, groups)))
    parts.push_back(c.op("Conv", {x, weights, bias}, attributes));
  return c.concat(parts, 1);
}

Outputs convolution(Mapping& c) {
  Window window = spellings::known_window(c);
  if (window.rank() == 1) return spellings::as_image(c, c.node.inputs(), 2);
  require(window.rank() <= 3, "TFLite has it for up to three spatial axes");
  const int64_t groups = c.attributes.integer("group", 1);
  if (window.rank() == 3 && groups > 1) return group_by_group(c, groups);
  Value* x = c.input();
  const auto stated = spellings::with_stated_pads(x, window);
  require(stated || window.auto_pad == "SAME_UPPER",
          "SAME_LOWER needs the size of the image; fix it with --input-shapes");
  window = stated.value_or(window);
  const bool pads_itself = has_padding(window) && is_same(x, window);
  if (!pads_itself) x = pad_for_window(c, x, window, 2);
  Attributes options = options_for(window, pads_itself ? kSame : kValid);
  set_along_axes(options, "dilation", window.dilations);
  const bool is_depthwise = groups > 1 && c.input(1)->dim(1) == 1;
  if (is_depthwise) options.set({"depth_multiplier", c.input(1)->dim(0).value() / groups});
  Value* weights = transposed_weights(c, c.input(1),
                                      window.rank() == 3 ? Ints{2, 3, 4, 1, 0}
                                      : is_depthwise     ? Ints{1, 2, 3, 0}
                                                         : Ints{0, 2, 3, 1});
  const char* op = window.rank() == 3 ? "CONV_3D" : is_depthwise ? "DEPTHWISE_CONV_2D" : "CONV_2D";
  return on_image(c, op, {x, weights, bias_or_zeros(c)}, options, c.output()->shape());
}

/// A convolution, with the kernel reversed, of the image with zeros between its pixels.
Value* by_spreading(Mapping& c, const Window& window) {
  Value* x = c.input();
  const int64_t groups = c.attributes.integer("group", 1);
  Window whole = plain_window(window.kernel);
  whole.dilations = window.dilations;
  for (const int64_t axis : spatial_axes(x)) {
    const int64_t gap = window.strides[axis - 2] - 1;
    Ints pads(2 * (x->rank() + 1), 0);
    pads[x->rank() + axis + 2] = gap;
    if (gap > 0) x = c.slice(merge_axes(c, c.pad(c.unsqueeze(x, {axis + 1}), pads), axis, axis + 2), axis, 0, -gap);
    whole.pads[axis - 2] = whole.pads[window.rank() + axis - 2] = window.extent(axis - 2) - 1;
  }
  Value* weights = merge_axes(c, swapped(c, split_axis(c, c.input(1), 0, groups, -1), 1, 2), 0, 2);
  Value* y = convolve(c, x, flipped(c, weights, spatial_axes(weights)), nullptr, whole, groups);
  y = spellings::without_padding(c, y, window);
  return c.node.input(2) != nullptr ? c.add(y, along_channels(c, c.input(2), y)) : y;
}

/// TFLite works out the padding from the size of the result.
Outputs transposed_convolution(Mapping& c) {
  Window window = spellings::transposed_window(c);
  if (window.rank() == 1) return spellings::as_image(c, c.node.inputs(), 2);
  if (window.rank() > 2 || c.attributes.integer("group", 1) > 1 || window.dilations != Ints{1, 1})
    return by_spreading(c, window);
  Value* x = c.input();
  bool pads_itself = true;
  for (const size_t axis : {0, 1}) {
    const int64_t total = window.pads[axis] + window.pads[2 + axis];
    pads_itself = pads_itself && total >= 0 && total == window.kernel[axis] - window.strides[axis] &&
                  window.pads[axis] == total / 2;
  }
  Shape shape = c.output()->shape();
  Ints beyond(2);
  for (const size_t axis : {0, 1}) {
    // Room at the end gets the bias, as long as no further window would fit there.
    const int64_t room = pads_itself ? 0 : std::max<int64_t>(-window.pads[2 + axis], 0);
    if (room >= window.strides[axis]) return by_spreading(c, spellings::transposed_window(c));
    beyond[axis] = pads_itself ? 0 : window.kernel[axis] - window.strides[axis] + room;
    shape[2 + axis] = (x->dim(2 + static_cast<int64_t>(axis)) * window.strides[axis]) + beyond[axis];
  }
  Value* sizes = c.add(c.mul(c.sizes_of(x, {2, 3}), c.ints(window.strides)), c.ints(beyond));
  Values operands{c.cast(c.concat({c.sizes_of(x, {0}), sizes, c.sizes_of(c.input(1), {1})}, 0), DType::Int32),
                  transposed_weights(c, c.input(1), {1, 2, 3, 0}), x};
  if (c.node.input(2) != nullptr) operands.push_back(c.input(2));
  Value* y = on_image(c, "TRANSPOSE_CONV", operands, options_for(window, pads_itself ? kSame : kValid), shape, 2);
  for (int64_t& amount : window.pads) amount = std::max<int64_t>(amount, 0);
  return pads_itself ? y : spellings::without_padding(c, y, window);
}

bool is_rectified(const Value* x) {
  while (x->produced_by("DequantizeLinear") != nullptr || x->produced_by("QuantizeLinear") != nullptr)
    x = x->producer()->input(0);
  const Node* clip = x->produced_by("Clip");
  return x->produced_by("Relu") != nullptr ||
         (clip != nullptr && clip_bounds(*clip) && clip_bounds(*clip)->first >= 0 && clip_bounds(*clip)->second >= 0);
}

Value* pool(Mapping& c, Value* x, const Window& window) {
  if (window.rank() != 2 || window.dilations != Ints{1, 1}) return nullptr;
  const bool is_max = c.node.op == "MaxPool";
  const auto pooled = [&](Value* image, int padding) {
    Attributes options = options_for(window, padding);
    set_along_axes(options, "filter", window.kernel);
    return on_image(c, is_max ? "MAX_POOL_2D" : "AVERAGE_POOL_2D", {image}, options, c.output()->shape());
  };
  if (!has_padding(window) || is_same(x, window)) return pooled(x, has_padding(window) ? kSame : kValid);
  // XNNPACK pads only with zeros.
  Value* filler = is_max && !is_rectified(x) ? c.real(std::numeric_limits<float>::lowest()) : nullptr;
  Value* y = pooled(pad_for_window(c, x, window, 2, filler), kValid);
  if (is_max) return y;
  Value* ones = c.fill(c.concat({c.ints({1, 1}), c.sizes_of(x, {2, 3})}, 0), c.real(1));
  Attributes plain{{"kernel_shape", window.kernel}, {"strides", window.strides}};
  return c.div(y, c.op("AveragePool", {pad_for_window(c, ones, window, 2)}, plain));
}

/// The first place of each maximum in the flattened input, found one axis after another.
Value* places_of_maxima(Mapping& c) {
  Value* x = c.input();
  const auto stated = spellings::with_stated_pads(x, spellings::known_window(c));
  require(stated && !c.attributes.flag("storage_order"), "its indices need explicit padding, and the order by rows");
  const Window window = c.attributes.flag("ceil_mode") ? with_ceiling(x, *stated) : *stated;
  Value* nowhere = c.scalar(DType::Int32, INT32_MAX);
  Value* places = reshape_to(c, c.cast(positions(c, count_along(c, x, all_axes(x))), DType::Int32), c.shape_of(x));
  places = pad_for_window(c, places, window, 2, nowhere);
  x = pad_for_window(c, c.cast(x, DType::Float32), window, 2, c.real(-HUGE_VAL));
  for (int64_t axis = 0; axis < std::ssize(window.kernel); ++axis) {
    Value* taps = windows_along(c, x, window, axis);
    x = c.reduce("ReduceMax", taps, {2 + axis}, true);
    places = c.reduce("ReduceMin",
                      c.op("Where", {c.op("Equal", {taps, x}), windows_along(c, places, window, axis), nowhere}),
                      {2 + axis}, false);
    x = c.squeeze(x, {2 + axis});
  }
  return c.cast(places, DType::Int64);
}

Outputs pooling(Mapping& c) {
  if (!c.is_wanted(1)) return spellings::pooling(c, pool);
  return {c.op("MaxPool", {c.input()}, c.attributes), places_of_maxima(c)};
}

Value* resized(Mapping& c, Value* sizes, spellings::Sampling sampling) {
  using enum spellings::Sampling;
  Attributes options{{"align_corners", sampling == Corners},
                     {"half_pixel_centers", sampling != Corners && sampling != Repeats && sampling != Starts}};
  if (sampling == CentresOrStart) return nullptr;
  return on_image(c, sampling == Repeats ? "RESIZE_NEAREST_NEIGHBOR" : "RESIZE_BILINEAR",
                  {c.input(), c.cast(sizes, DType::Int32)}, options, c.output()->shape());
}

Outputs resize(Mapping& c) {
  Value* y = spellings::plain_resize(c, resized);
  return y != nullptr ? y : decomposed();
}

Outputs move_blocks(Mapping& c) {
  Value* x = c.input();
  const int64_t block = c.attributes.integer("blocksize");
  if (block == 1) return x;
  if (c.attributes.text("mode", "DCR") == "CRD") {
    if (!x->dim(1).is_constant()) return spelled(c);
    const int64_t channels = x->dim(1).value();
    if (channels > block * block)
      x = c.gather(
          x, flattened(c, c.transpose(c.reshape(c.ints(axis_range(0, channels)), Ints{-1, block * block}), {1, 0})), 1);
  }
  return on_image(c, c.node.op == "DepthToSpace" ? "DEPTH_TO_SPACE" : "SPACE_TO_DEPTH", {x}, {{"block_size", block}},
                  c.output()->shape());
}

}  // namespace

Mappers window_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Conv", convolution},
      {"ConvTranspose", transposed_convolution},
      {"AveragePool LpPool MaxPool", pooling},
      {"Resize", resize},
      {"DepthToSpace SpaceToDepth", move_blocks},
  });
  return kMappers;
}

}  // namespace netgraft::tflite
