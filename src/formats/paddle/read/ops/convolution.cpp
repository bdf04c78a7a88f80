#include "builder/arithmetic.hpp"
#include "builder/deformable.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "formats/paddle/read/ops/layers.hpp"

namespace netgraft::paddle {
namespace {

Window window_for(Context& c, const Value* weights) {
  const auto kernel = to_ints(std::span(weights->shape()).subspan(std::min<int64_t>(weights->rank(), 2)));
  require(kernel.has_value(), "the size of its kernel must be known when converting; fix it with --input-shapes");
  return read_window(c, *kernel);
}

/// Some early programs say 0.
int64_t groups_of(Context& c) { return std::max<int64_t>(c.int_attr("groups", 1), 1); }

Outputs convolution(Context& c) {
  const Window window = window_for(c, c.input(1));
  return in_layout(c, convolve(c, image_input(c), c.input(1), nullptr, window, groups_of(c)));
}

/// The spatial sizes of a transposed convolution before its padding is cut off, plus `extra`.
Value* uncropped_sizes(Builder& b, Value* x, const Window& window, Ints extra) {
  for (size_t axis = 0; axis < window.rank(); ++axis) extra[axis] += window.extent(axis) - window.strides[axis];
  return b.op("Add", {b.mul(b.sizes_of(x, spatial_axes(x)), b.ints(window.strides)), b.ints(extra)});
}

/// Paddle takes the SAME padding that a forward convolution of `x` would have, which here depends on its size.
Value* transposed_with_free_padding(Context& c, Value* x, Window window, Value* sizes, const Ints& extra) {
  Ints one_less = window.kernel;
  for (int64_t& size : one_less) --size;
  Value* strides = c.ints(window.strides);
  Value* beyond_last_start = floor_modulo(c, c.sub(c.sizes_of(x, spatial_axes(x)), c.integer(1)), strides);
  Value* total = c.op("Max", {c.sub(c.ints(one_less), beyond_last_start), c.integer(0)});
  if (sizes == nullptr) sizes = c.sub(uncropped_sizes(c, x, window, extra), total);
  window.auto_pad = "NOTSET";
  one_less = window.strides;
  for (int64_t& size : one_less) --size;
  Value* whole =
      convolve_transposed(c, x, c.input(1), nullptr, window, groups_of(c), uncropped_sizes(c, x, window, one_less));
  Value* begins = c.div(total, c.integer(2));
  return c.op("Slice", {whole, begins, c.add(begins, sizes), c.ints(spatial_axes(x))});
}

Outputs transposed_convolution(Context& c) {
  Value* x = image_input(c);
  const Window stated = window_for(c, c.input(1));
  Value* sizes = ints_argument(c, 2, "output_size");
  if (sizes != nullptr && sizes->shape() == Shape{0}) sizes = nullptr;
  Ints extra = c.ints_attr("output_padding", {});
  if (extra.empty()) extra.resize(stated.rank());
  require(extra.size() == stated.rank(), "its output_padding doesn't fit a kernel of rank {}", stated.rank());

  const auto window = with_known_padding(x, stated);
  if (!window) return in_layout(c, transposed_with_free_padding(c, x, stated, sizes, extra));
  if (sizes != nullptr)
    return in_layout(c, convolve_transposed(c, x, c.input(1), nullptr, *window, groups_of(c), sizes));
  return in_layout(c, convolve_transposed(c, x, c.input(1), nullptr, *window, groups_of(c), extra));
}

/// The first version has no mask.
Outputs deformable(Context& c) {
  c.ignore("im2col_step");  // How many images it takes at a time.
  const Deformation shifts{c.input(1), c.optional_input(3), c.int_attr("deformable_groups", 1)};
  return convolve_deformably(c, c.input(0), c.input(2), shifts, window_for(c, c.input(2)), groups_of(c));
}

}  // namespace

Family convolution_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"conv2d conv3d depthwise_conv2d", "conv2d conv3d depthwise_conv2d", convolution, "Input Filter", "Output"},
      {"conv2d_transpose conv3d_transpose depthwise_conv2d_transpose",
       "conv2d_transpose conv3d_transpose depthwise_conv2d_transpose", transposed_convolution,
       "Input Filter output_size", "Output"},
      {"deformable_conv", "deformable_conv deformable_conv_v1", deformable, "Input Offset Filter Mask", "Output"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
