// Convolutions, pooling, resizing and matrix products. Images are NHWC.
#include <array>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "builder/windows.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"
#include "formats/tensorflow/read/ops/pooling.hpp"
#include "formats/tflite/read/ops/call.hpp"

namespace netgraft::tflite {
namespace {

/// The options NAME_h and NAME_w, and before them NAME_d for three axes.
Ints along_axes(Context& c, std::string_view name, int64_t axes, int64_t usual) {
  Ints values;
  for (const char axis : std::string_view("dhw").substr(3 - axes))
    values.push_back(c.int_attr(fmt::format("{}_{}", name, axis), usual));
  require(std::ranges::min(values) > 0, "each {} must be at least 1", name);
  return values;
}

Window window_of(Context& c, const Ints& kernel) {
  Window window = plain_window(kernel);
  window.strides = along_axes(c, "stride", std::ssize(kernel), 0);
  window.dilations = along_axes(c, "dilation", std::ssize(kernel), 1);
  const int64_t padding = c.int_attr("padding", 0);
  require(padding == 0 || padding == 1, "its padding {} is unknown", padding);
  if (padding == 0) window.auto_pad = "SAME_UPPER";
  return window;
}

Window window_for(Context& c, const Value* weights) {
  Ints kernel;
  for (const int64_t axis : spatial_axes(weights)) kernel.push_back(weights->dim(axis).value());
  return window_of(c, kernel);
}

Value* image_of(Call& call, size_t index, int64_t rank = 4) {
  return call.c.channels_first(tensorflow::of_rank(call.c, call.real(index), rank));
}

Outputs convolve_with(Call& call, Value* x, Value* weights) {
  Context& c = call.c;
  const int64_t in_group = weights->dim(1).value();
  const int64_t channels = x->dim(1).constant().value_or(in_group);
  require(in_group > 0 && channels > 0 && channels % in_group == 0,
          "its filter takes {} channels, but the image has {}", in_group, channels);
  return call.clamped(
      c.channels_last(convolve(c, x, weights, call.bias(2, 0, 1), window_for(c, weights), channels / in_group)));
}

Outputs convolution(Call& call) {
  Value* x = image_of(call, 0);
  return convolve_with(call, x, call.transposed(1, {0, 3, 1, 2}));
}

Outputs depthwise_convolution(Call& call) {
  // Kernels go by the shapes, as converters have got it wrong.
  call.c.ignore("depth_multiplier");
  Value* x = image_of(call, 0);
  require(x->dim(1).is_constant(), "the number of its channels must be fixed");
  return convolve_with(call, x, call.transposed(1, {3, 0, 1, 2}));
}

Outputs convolution_3d(Call& call) {
  Value* x = image_of(call, 0, 5);
  return convolve_with(call, x, call.transposed(1, {4, 3, 0, 1, 2}));
}

/// The operands are the result's shape, the filter, the image and the bias.
template <int64_t rank>
Outputs transposed_convolution(Call& call) {
  Context& c = call.c;
  Value* x = image_of(call, 2, rank);
  Value* weights = call.transposed(1, rank == 4 ? Ints{3, 0, 1, 2} : Ints{4, 3, 0, 1, 2});
  Value* sizes = c.slice(c.cast(c.input(0), DType::Int64), 0, 1, rank - 1);
  Value* y = convolve_transposed(c, x, weights, call.bias(3, 2, 1), window_for(c, weights), 1, sizes);
  return call.clamped(c.channels_last(y));
}

Value* pooled(Context& c, Value* x, Value* (*pool)(Builder&, Value*, const Window&)) {
  const Window window = window_of(c, along_axes(c, "filter", 2, 0));
  return c.channels_last(tensorflow::without_partial_windows(c, x, pool(c, x, window), window));
}

template <Value* (*pool)(Builder&, Value*, const Window&)>
Outputs pooling(Call& call) {
  Value* x = image_of(call, 0);
  require(is_float(x->dtype()), "its integers have no scale");
  return call.clamped(pooled(call.c, x, pool));
}

Outputs l2_pooling(Call& call) {
  Context& c = call.c;
  Value* x = image_of(call, 0);
  return call.clamped(c.op("Sqrt", {pooled(c, c.mul(x, x), average_pool)}));
}

template <OpName op>
Outputs resize(Call& call) {
  // The oldest files have the size here as well as in an operand.
  call.options({"new_height", "new_width"});
  return call.tf(op.view(), call.reals(), call.options({"align_corners", "half_pixel_centers"}));
}

/// The kernel for weights in blocks first rounds each row to 8 bits.
Value* in_255_steps(Builder& b, Value* rows) {
  const auto end = [&](const char* reduction, const char* op) {
    return b.op(op, {b.reduce(reduction, rows, {-1}, true), b.real(0)});
  };
  const Values ends{end("ReduceMax", "Max"), end("ReduceMin", "Min")};
  Value* step = b.op("Max", {times(b, b.sub(ends[0], ends[1]), 1.0 / 255), b.real(std::numeric_limits<float>::min())});
  return b.mul(b.op("Round", {b.div(rows, step)}), step);
}

Outputs fully_connected(Call& call) {
  Context& c = call.c;
  require(c.int_attr("weights_format", 0) == 0, "shuffled weights are not supported");
  Value* x = call.real(0);
  const Value* stored = tensorflow::of_rank(c, c.input(1), 2);
  const bool keeps_axes = c.flag("keep_num_dims") && x->rank() != 2;
  const bool is_integer_layer = call.input_scales(0) && !call.is_dequantized();
  Value* rows = x;
  const bool is_flat = x->has_rank() && x->rank() == 2 && !x->dim(1).differs_from(stored->dim(1));
  if ((!keeps_axes || is_integer_layer) && !is_flat) {
    const bool flattens_samples =
        x->has_rank() && x->rank() > 0 && product(std::span(x->shape()).subspan(1)) == stored->dim(1);
    rows = flattens_samples ? c.op("Flatten", {x})
                            : c.reshape(x, c.concat({c.ints({-1}), c.sizes_of(c.input(1), {1})}, 0));
  }
  Value* y = nullptr;
  if (is_integer_layer) {
    y = c.op("Gemm", {rows, call.transposed(1, {0, 1}), call.bias(2, 0, 1)}, {{"transB", 1}});
    if (keeps_axes)
      y = reshape_to(c, y, c.concat({c.sizes_of(x, axis_range(0, x->rank() - 1)), c.sizes_of(y, {1})}, 0));
  } else {
    if (call.input_scales(1) && call.input_scales(1)->block > 0 && !call.is_dequantized()) rows = in_255_steps(c, rows);
    y = c.op("MatMul", {rows, call.transposed(1, {1, 0})});
    if (Value* bias = call.bias(2, 0, 1)) y = c.add(y, bias);
  }
  return call.clamped(y);
}

Outputs batch_matmul(Call& call) {
  Context& c = call.c;
  const auto operand = [&](size_t index, const char* option) {
    const int64_t rank = c.input(index)->rank();
    require(rank >= 2, "its operands must be matrices");
    Ints order = axis_range(0, rank);
    if (c.flag(option)) std::swap(order[rank - 1], order[rank - 2]);
    return call.transposed(index, order);
  };
  const Values operands{operand(0, "adj_x"), operand(1, "adj_y")};
  require(is_float(operands[0]->dtype()), "products of integers that have no scale are not supported");
  require(is_float(call.output_type()) || call.output_scales(0),
          "it gives the sums of its integers, which is not supported");
  return c.op("MatMul", operands);
}

}  // namespace

Family layer_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AVERAGE_POOL_2D", moving<pooling<average_pool>>},
      {"BATCH_MATMUL", on_reals<batch_matmul>},
      {"CONV_2D", on_reals<convolution>},
      {"CONV_3D", on_reals<convolution_3d>},
      {"CONV_3D_TRANSPOSE", on_reals<transposed_convolution<5>>},
      {"DEPTHWISE_CONV_2D", on_reals<depthwise_convolution>},
      {"FULLY_CONNECTED", on_reals<fully_connected>},
      {"L2_POOL_2D", on_reals<l2_pooling>},
      {"MAX_POOL_2D", moving<pooling<max_pool>>},
      {"RESIZE_BILINEAR", moving<resize<"ResizeBilinear">>},
      {"RESIZE_NEAREST_NEIGHBOR", moving<resize<"ResizeNearestNeighbor">>},
      {"TRANSPOSE_CONV", on_reals<transposed_convolution<4>>},
  });
  return kTranslators;
}

}  // namespace netgraft::tflite
