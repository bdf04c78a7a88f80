// Convolutions and pooling, in one to three dimensions.
#include <algorithm>
#include <array>

#include "builder/einsum.hpp"
#include "builder/indexing.hpp"
#include "builder/pooling.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/pooling.hpp"

namespace netgraft::keras {
namespace {

Shape kernel_shape(const Window& window, Dim second_last, Dim last) {
  Shape shape = to_shape(window.kernel);
  shape.insert(shape.end(), {second_last, last});
  return shape;
}

Value* bias_of(Context& c, Weights& weights, Dim size) {
  Value* bias = c.flag("use_bias", true) ? weights.next({size}, compute_dtype(c)) : nullptr;
  weights.finish();
  return bias;
}

Outputs convolution(Context& c) {
  const Format format(c, spatial_rank(c));
  const Window window = convolution_window(c, format.rank);
  const int64_t groups = c.int_attr("groups", 1);
  const int64_t filters = c.int_attr("filters");
  require(groups > 0 && format.rank < raw_input(c)->rank() - 1, "its groups or the rank of its input are too few");
  // Any axes before those of one image are batches.
  Value* batches = real_input(c);
  return activated(c, in_one_batch(c, batches, batches->rank() - format.rank - 1, [&](Value* images) {
                     Value* x = format.to_onnx(c, images);
                     Weights weights(c);
                     Value* kernel = onnx_kernel(
                         c, weights.next(kernel_shape(window, floor_div(x->dim(1), groups), filters), x->dtype()));
                     return format.from_onnx(c, convolve(c, x, kernel, bias_of(c, weights, filters), window, groups));
                   }));
}

/// Followed by a pointwise convolution if it is `separable`.
template <bool separable>
Outputs depthwise(Context& c) {
  require(c.int_attr("groups", 1) == 1, "it can't have groups");
  const Format format(c, spatial_rank(c));
  const Window window = convolution_window(c, format.rank);
  Value* x = format.to_onnx(c, real_input(c));
  Weights weights(c);
  Value* kernel = weights.next(kernel_shape(window, x->dim(1), c.int_attr("depth_multiplier")), x->dtype());
  const int64_t groups = kernel->dim(-2).value();
  const Dim channels = kernel->dim(-2) * kernel->dim(-1);
  kernel = onnx_kernel(c, c.reshape(kernel, to_ints(kernel_shape(window, 1, channels)).value()));
  Value* y = convolve(c, x, kernel, separable ? nullptr : bias_of(c, weights, channels), window, groups);
  if (separable) {
    const Window point = plain_window(Ints(format.rank, 1));
    const int64_t filters = c.int_attr("filters");
    Value* pointwise = onnx_kernel(c, weights.next(kernel_shape(point, channels, filters), x->dtype()));
    y = convolve(c, y, pointwise, bias_of(c, weights, filters), point, 1);
  }
  return activated(c, format.from_onnx(c, y));
}

Outputs transposed(Context& c) {
  require(c.int_attr("groups", 1) == 1, "it can't have groups");
  const Format format(c, spatial_rank(c));
  const Window window = convolution_window(c, format.rank);
  Value* x = format.to_onnx(c, real_input(c));
  const int64_t filters = c.int_attr("filters");
  // What each size has beyond (size - 1) * stride.
  const bool is_stated = is_given(c, "output_padding");
  Ints rest = integers(c, "output_padding", format.rank, 0);
  for (int64_t axis = 0; axis < format.rank; ++axis) {
    const int64_t extent = window.extent(axis);
    const int64_t stride = window.strides[axis];
    if (window.pads_automatically()) {
      rest[axis] += is_stated ? extent % 2 : stride;
    } else {
      rest[axis] += is_stated ? extent : std::max(extent, stride);
    }
  }
  Value* steps = c.sub(c.sizes_of(x, spatial_axes(x)), c.integer(1));
  Value* sizes = c.add(c.mul(steps, c.ints(window.strides)), c.ints(rest));
  Weights weights(c);
  Value* kernel = onnx_kernel(c, weights.next(kernel_shape(window, filters, x->dim(1)), x->dtype()));
  Value* y = convolve_transposed(c, x, kernel, bias_of(c, weights, filters), window, 1, sizes);
  return activated(c, format.from_onnx(c, y));
}

/// A convolution with a kernel for each place. The other implementations store theirs masked or sparse.
Outputs locally_connected(Context& c) {
  require(c.int_attr("implementation", 1) == 1, "only implementation 1 is supported");
  const Format format(c, spatial_rank(c));
  require(!format.channels_first, "channels_first is not supported");
  const Window window = convolution_window(c, format.rank);
  require(!window.pads_automatically(), "its padding must be valid");
  Value* x = format.checked(real_input(c));
  // From [N, places..., C] to [N, places..., kernel..., C].
  for (int64_t axis = format.rank; axis > 0; --axis) {
    const Values sizes{c.integer(x->dim(axis).value()), c.integer(window.kernel[axis - 1]),
                       c.integer(window.strides[axis - 1])};
    x = c.gather(x, window_places(c, sizes[0], sizes[1], sizes[2]), axis);
  }
  if (format.rank == 2) x = c.transpose(x, {0, 1, 3, 2, 4, 5});
  Shape result(x->shape().begin() + 1, x->shape().begin() + 1 + format.rank);
  result.emplace_back(c.int_attr("filters"));
  x = merge_axes(c, merge_axes(c, x, format.rank + 1, x->rank()), 1, format.rank + 1);
  Weights weights(c);
  Value* y = einsum(c, "npi,pio->npo", {x, weights.next({x->dim(1), x->dim(2), result.back()}, x->dtype())});
  y = reshape_to(c, y, c.concat({c.sizes_of(y, {0}), c.ints(to_ints(result).value())}, 0));
  if (c.flag("use_bias", true)) y = c.add(y, weights.next(result, x->dtype()));
  weights.finish();
  return activated(c, y);
}

Value* pooled(Context& c, Value* x, int64_t rank, bool averages) {
  const Format format(c, rank);
  Window window = plain_window(integers(c, "pool_size", rank));
  window.strides = is_given(c, "strides") ? integers(c, "strides", rank) : window.kernel;
  if (c.choice_attr("padding", {"valid", "same"}) == "same") window.auto_pad = "SAME_UPPER";
  x = format.to_onnx(c, x);
  Value* y = averages ? average_pool(c, x, window) : max_pool(c, x, window);
  return format.from_onnx(c, tensorflow::without_partial_windows(c, x, y, window));
}

template <bool averages>
Outputs pooling(Context& c) {
  return pooled(c, input(c), spatial_rank(c), averages);
}

template <bool averages>
Outputs pooling_operator(Context& c) {
  Value* x = first(c);
  return pooled(c, x, x->rank() - 2, averages);
}

template <bool averages>
Outputs adaptive_pooling(Context& c) {
  const Format format(c, spatial_rank(c));
  Value* x = format.to_onnx(c, input(c));
  return format.from_onnx(c, adaptive_pool(c, x, integers(c, "output_size", format.rank), averages, false)[0]);
}

template <bool averages>
Outputs global_pooling(Context& c) {
  const Format format(c, spatial_rank(c));
  Value* x = format.checked(averages && is_keras_3(c) ? real_input(c) : input(c));
  const Ints axes = format.spatial_axes();
  const bool keep_dims = c.flag("keepdims");
  if (Value* mask = averages ? mask_operand(c) : nullptr) {
    mask = c.unsqueeze(mask, {format.channels_first ? 1 : 2});
    Value* total = c.reduce("ReduceSum", c.where(mask, x, c.scalar_like(x, 0)), axes, keep_dims);
    return c.div(total, c.reduce("ReduceSum", c.cast(mask, x->dtype()), axes, keep_dims));
  }
  if (format.rank == 1) return c.reduce(averages ? "ReduceMean" : "ReduceMax", x, axes, keep_dims);
  Value* y = c.op(averages ? "GlobalAveragePool" : "GlobalMaxPool", {format.to_onnx(c, x)});
  return keep_dims ? format.from_onnx(c, y) : c.squeeze(y, spatial_axes(y));
}

}  // namespace

Family convolution_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AdaptiveAveragePooling1D", adaptive_pooling<true>},
      {"AdaptiveAveragePooling2D", adaptive_pooling<true>},
      {"AdaptiveAveragePooling3D", adaptive_pooling<true>},
      {"AdaptiveMaxPooling1D", adaptive_pooling<false>},
      {"AdaptiveMaxPooling2D", adaptive_pooling<false>},
      {"AdaptiveMaxPooling3D", adaptive_pooling<false>},
      {"AveragePooling1D", pooling<true>},
      {"AveragePooling2D", pooling<true>},
      {"AveragePooling3D", pooling<true>},
      {"Conv1D", convolution},
      {"Conv1DTranspose", transposed},
      {"Conv2D", convolution},
      {"Conv2DTranspose", transposed},
      {"Conv3D", convolution},
      {"Conv3DTranspose", transposed},
      {"DepthwiseConv1D", depthwise<false>},
      {"DepthwiseConv2D", depthwise<false>},
      {"GlobalAveragePooling1D", global_pooling<true>},
      {"GlobalAveragePooling2D", global_pooling<true>},
      {"GlobalAveragePooling3D", global_pooling<true>},
      {"GlobalMaxPooling1D", global_pooling<false>},
      {"GlobalMaxPooling2D", global_pooling<false>},
      {"GlobalMaxPooling3D", global_pooling<false>},
      {"LocallyConnected1D", locally_connected},
      {"LocallyConnected2D", locally_connected},
      {"MaxPooling1D", pooling<false>},
      {"MaxPooling2D", pooling<false>},
      {"MaxPooling3D", pooling<false>},
      {"SeparableConv1D", depthwise<true>},
      {"SeparableConv2D", depthwise<true>},
      {"ops.AveragePool", pooling_operator<true>},
      {"ops.MaxPool", pooling_operator<false>},
  });
  return kTranslators;
}

Window convolution_window(Context& c, int64_t rank, const std::string& prefix) {
  Window window = plain_window(integers(c, prefix + "kernel_size", rank));
  window.strides = integers(c, prefix + "strides", rank, 1);
  window.dilations = integers(c, prefix + "dilation_rate", rank, 1);
  for (const Ints* list : {&window.kernel, &window.strides, &window.dilations}) {
    require(std::ranges::min(*list) > 0 && std::ranges::max(*list) <= INT32_MAX, "its window is out of range");
  }
  const std::string padding = c.choice_attr(prefix + "padding", {"valid", "same", "causal"});
  require(padding != "causal" || (rank == 1 && !c.source_op().contains("Transpose")), "its padding can't be causal");
  if (padding == "same") window.auto_pad = "SAME_UPPER";
  if (padding == "causal") window.pads[0] = window.extent(0) - 1;
  return window;
}

}  // namespace netgraft::keras
