#include "builder/pooling.hpp"
#include "builder/windows.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Window window_for(Call& c, const Ints& kernel) {
  const size_t rank = kernel.size();
  Window window{.kernel = kernel, .strides = c.ints_arg("stride", rank), .dilations = c.ints_arg("dilation", rank)};
  const bool is_named = c.arg("padding").is(Kind::Text);
  window.pads = is_named ? Ints(rank, 0) : c.ints_arg("padding", rank);
  window.pads.resize(2 * rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t total = is_named && c.text_arg("padding") == "same" ? window.extent(axis) - 1 : 2 * window.pads[axis];
    window.pads[axis] = total / 2;
    window.pads[rank + axis] = total - (total / 2);
  }
  return window;
}

Result convolution(Call& c) {
  Value* weight = c.tensor("weight");
  require(is_float(weight->dtype()), "convolutions of integers are not supported");
  const auto kernel = to_ints(permuted(weight->shape(), spatial_axes(weight)));
  require(kernel.has_value(), "the size of its kernel must be known when converting; fix it with --input-shapes");
  const Window window = window_for(c, *kernel);
  const bool is_transposed = c.name().contains("transpose") || c.flag("transposed");
  return batched(c, c.self(), weight->rank(), [&](Value* x) {
    Value* bias = c.optional_tensor("bias");
    const int64_t groups = c.int_arg("groups");
    if (!is_transposed) return convolve(c, x, weight, bias, window, groups);
    return convolve_transposed(c, x, weight, bias, window, groups, c.ints_arg("output_padding", window.rank()));
  });
}

/// Time, batch and channels, in that order.
Result time_first_convolution(Call& c) {
  Value* weight = c.transpose(c.tensor("weight"), {2, 1, 0});
  Window window = plain_window({weight->dim(2).value()});
  window.pads.assign(2, c.int_arg("pad"));
  return c.transpose(convolve(c, c.transpose(c.self(), {1, 2, 0}), weight, c.tensor("bias"), window, 1), {2, 0, 1});
}

Result to_columns(Call& c) {
  const Window window = window_for(c, c.ints_arg("kernel_size", 2));
  return batched(c, c.self(), 4, [&](Value* x) { return image_to_columns(c, x, window); });
}

Result from_columns(Call& c) {
  const Window window = window_for(c, c.ints_arg("kernel_size", 2));
  Value* sizes = c.op("Expand", {c.sizes("output_size"), c.ints({2})});
  return batched(c, c.self(), 3, [&](Value* x) { return columns_to_image(c, x, sizes, window); });
}

}  // namespace

Family convolution_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"conv1d conv2d conv3d _convolution_mode", "input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1",
       convolution},
      {"conv_transpose1d conv_transpose2d conv_transpose3d",
       "input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1", convolution},
      {"convolution _convolution",
       "input, weight, bias, stride, padding, dilation, transposed, ~output_padding, groups, ~benchmark=False, "
       "~deterministic=False, ~cudnn_enabled=True, ~allow_tf32=True",
       convolution},
      {"conv_tbc", "self, weight, bias, pad=0", time_first_convolution},
      {"im2col", "self, kernel_size, dilation, padding, stride", to_columns},
      {"col2im", "self, output_size, kernel_size, dilation, padding, stride", from_columns},
  });
  return kOperators;
}

}  // namespace netgraft::torch
