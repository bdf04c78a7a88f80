// Convolutions, their transposes, and the operators that graph optimisers fuse them into.
#include <algorithm>
#include <array>

#include "builder/indexing.hpp"
#include "builder/resize.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"

namespace netgraft::tensorflow {
namespace {

Value* onnx_weights(Builder& b, Value* filter, int64_t rank) { return onnx_kernel(b, of_rank(b, filter, rank)); }

/// [height, width, channels, multiplier] to [channels * multiplier, 1, height, width].
Value* depthwise_weights(Builder& b, Value* filter) {
  return onnx_weights(b, b.reshape(of_rank(b, filter, 4), {0, 0, 1, -1}), 4);
}

Window window_of_size(Context& c, const DataFormat& format, const Ints& kernel) {
  Ints dilations = c.ints_attr("dilations", {});
  if (dilations.empty()) dilations.assign(format.rank, 1);
  return padded_window(c, format, kernel, format.spatial_entries(c.ints_attr("strides"), "strides"),
                       format.spatial_entries(dilations, "dilations"));
}

Window window_for(Context& c, const DataFormat& format, const Value* weights) {
  Ints kernel;
  for (const int64_t axis : axis_range(2, format.rank)) kernel.push_back(weights->dim(axis).value());
  return window_of_size(c, format, kernel);
}

/// A filter with fewer channels than the image makes groups. If a count is open, any but one group fails at run time.
int64_t group_count(Dim channels, const Value* weights) {
  const Dim in_group = weights->dim(1);
  if (!channels.is_constant() || !in_group.is_constant()) return 1;
  require(in_group != 0 && channels != 0 && floor_mod(channels, in_group) == 0,
          "its filter takes {} channels, but the image has {}", in_group, channels);
  return floor_div(channels, in_group).value();
}

/// `x` is in ONNX's order, and the result in `format`.
Value* convolve_with(Context& c, const DataFormat& format, Value* x, Value* filter) {
  Value* weights = onnx_weights(c, filter, format.rank);
  const int64_t groups = group_count(x->dim(1), weights);
  // Only SAME padding needs the kernel's size when converting.
  if (!to_ints(std::span(weights->shape()).subspan(2)) && c.text_attr("padding", "") != "SAME") {
    const Window window = window_of_size(c, format, Ints(format.rank - 2, 1));
    Attributes attributes = attributes_of(portable_window(x, window).value());
    attributes.erase("kernel_shape");
    attributes.set({"group", groups});
    return format.from_onnx(c, of_rank(c, c.op("Conv", {x, weights}, attributes), format.rank));
  }
  return format.from_onnx(c, convolve(c, x, weights, nullptr, window_for(c, format, weights), groups));
}

template <int64_t rank>
Outputs convolution(Context& c) {
  const DataFormat format = data_format(c, rank);
  return convolve_with(c, format, format.to_onnx(c, c.input(0)), c.input(1));
}

/// Of any rank, and with any number of batch axes.
Outputs general_convolution(Context& c) {
  const DataFormat format{c.input(1)->rank(),
                          c.choice_attr("data_format", {"CHANNELS_LAST", "CHANNELS_FIRST"}) == "CHANNELS_FIRST"};
  require(format.rank >= 3, "its filter has rank {}", format.rank);
  const int64_t batch_axes = c.int_attr("batch_dims", 1);
  require(batch_axes >= 0 && batch_axes <= 32, "batch_dims {} is out of range", batch_axes);
  Value* x = of_rank(c, c.input(0), batch_axes + format.rank - 1);
  return in_one_batch(c, x, batch_axes, [&](Value* batch) {
    Value* images = format.to_onnx(c, batch);
    Value* weights = onnx_weights(c, c.input(1), format.rank);
    const int64_t groups = std::max(c.int_attr("groups", 1), group_count(images->dim(1), weights));
    return format.from_onnx(c, convolve(c, images, weights, nullptr, window_for(c, format, weights), groups));
  });
}

Outputs depthwise(Context& c) {
  const DataFormat format = data_format(c, 4);
  Value* weights = depthwise_weights(c, c.input(1));
  Value* x = format.to_onnx(c, c.input(0));
  const int64_t groups = unify(c.input(1)->dim(2), x->dim(1)).value();
  return format.from_onnx(c, convolve(c, x, weights, nullptr, window_for(c, format, weights), groups));
}

/// Input 0 is the shape of the result, or only its spatial sizes.
Value* transposed_with(Context& c, const DataFormat& format, Value* weights, int64_t groups) {
  Value* sizes = c.cast(of_rank(c, c.input(0), 1), DType::Int64);
  if (sizes->dim(0) != format.rank - 2) sizes = c.gather(sizes, c.ints(format.spatial_axes()));
  Value* x = format.to_onnx(c, c.input(2));
  return format.from_onnx(c,
                          convolve_transposed(c, x, weights, nullptr, window_for(c, format, weights), groups, sizes));
}

template <int64_t rank>
Outputs transposed(Context& c) {
  const DataFormat format = data_format(c, rank);
  Value* weights = onnx_weights(c, c.input(1), rank);
  const Shape shape = elements_of(c.input(0)).value_or(unknown_shape(rank));
  if (std::ssize(shape) == rank - 2) return transposed_with(c, format, weights, 1);
  require(std::ssize(shape) == rank, "the shape of its result has {} entries", shape.size());
  const Dim channels = shape[format.channel_axis()];
  Value* y = transposed_with(c, format, weights, group_count(channels, weights));
  // Channels that are known only at run time could ask for groups, and that must not go unnoticed.
  return channels.is_constant() || channels == weights->dim(1) ? y : c.reshape(y, c.input(0));
}

Outputs transposed_depthwise(Context& c) {
  Value* weights = depthwise_weights(c, c.input(1));
  return transposed_with(c, data_format(c, 4), weights, c.input(1)->dim(2).value());
}

/// `x` is in ONNX's order. Input `first` holds the paddings, and the next one the filter.
Value* convolve_mirrored(Context& c, Value* x, size_t first) {
  const Ints pairs = c.ints_input(first, "paddings");
  require(pairs.size() == 8 && std::ranges::min(pairs) >= 0, "its paddings should be 4 pairs of sizes");
  const Ints pads = permuted(pairs, {0, 6, 2, 4, 1, 7, 3, 5});
  if (c.choice_attr("mode", {"REFLECT", "SYMMETRIC"}) == "REFLECT") {
    x = c.pad(x, pads, "reflect");
  } else {
    for (const int64_t axis : axis_range(0, 4)) {
      x = pad_symmetrically(c, x, axis, c.integer(pads[axis]), c.integer(pads[4 + axis]));
    }
  }
  return convolve_with(c, {4}, x, c.input(first + 1));
}

Outputs pad_and_convolve(Context& c) { return convolve_mirrored(c, DataFormat{4}.to_onnx(c, c.input(0)), 1); }

Outputs resize_pad_and_convolve(Context& c) {
  const Sampling sampling = c.flag("resize_align_corners") ? Sampling::AlignCorners : Sampling::Asymmetric;
  Value* x = DataFormat{4}.to_onnx(c, c.input(0));
  x = resize_to(c, x, c.cast(c.input(1), DType::Int64), {Interpolation::Linear, sampling});
  return convolve_mirrored(c, x, 2);
}

Value* fused_activation(Builder& b, Value* x, std::string_view name, double leaky_slope) {
  if (name == "Relu" || name == "Elu" || name == "Sigmoid" || name == "Tanh") return b.op(name, {x});
  if (name == "Relu6") return b.clip(x, b.scalar_like(x, 0), b.scalar_like(x, 6));
  if (name == "LeakyRelu") return b.op(name, {x}, {{"alpha", leaky_slope}});
  if (name == "GeluExact") return b.op("Gelu", {x});
  if (name == "GeluApproximate") return b.op("Gelu", {x}, {{"approximate", std::string("tanh")}});
  if (name == "_FusedHardSwish") return b.op("HardSwish", {x});
  fail("the fused operator '{}' is not supported", name);
}

/// Applies the operators that fused_ops lists, which take their operands in turn from input 2 on.
Value* finish_fused(Context& c, Value* y, const DataFormat& format) {
  for (const char* restates_operands : {"num_args", "num_host_args", "TArgs"}) c.ignore(restates_operands);
  const double epsilon = c.real_attr("epsilon", 1e-4);
  const double leaky_slope = c.real_attr("leakyrelu_alpha", 0.2);
  size_t next = 2;
  for (const std::string& name : c.strings_attr("fused_ops")) {
    if (name == "BiasAdd") {
      y = c.add(y, c.unsqueeze(c.input(next++), format.channels_first ? Ints{1, 2} : Ints()));
    } else if (name == "Add") {
      y = c.add(y, c.input(next++));
    } else if (name == "FusedBatchNorm") {
      Values operands{format.to_onnx(c, y)};
      while (operands.size() < 5) operands.push_back(c.input(next++));
      y = format.from_onnx(c, c.op("BatchNormalization", operands, {{"epsilon", epsilon}}));
    } else {
      y = fused_activation(c, y, name, leaky_slope);
    }
  }
  require(next == c.inputs().size(), "its fused_ops take {} inputs, but it has {}", next, c.inputs().size());
  return y;
}

template <Outputs (*plain)(Context&)>
Outputs fused_convolution(Context& c) {
  c.choice_attr("filter_format", {"HWIO"});
  return finish_fused(c, plain(c).values[0], data_format(c, 4));
}

Outputs fused_matmul(Context& c) {
  const auto operand = [&](size_t index, std::string_view flag) {
    return c.transpose(of_rank(c, c.input(index), 2), c.flag(flag) ? Ints{1, 0} : Ints{0, 1});
  };
  return finish_fused(c, c.op("MatMul", {operand(0, "transpose_a"), operand(1, "transpose_b")}), {2});
}

}  // namespace

Family convolution_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Conv", general_convolution},
      {"Conv2D", convolution<4>},
      {"Conv2DBackpropInput", transposed<4>},
      {"Conv3D", convolution<5>},
      {"Conv3DBackpropInputV2", transposed<5>},
      {"DepthwiseConv2dNative", depthwise},
      {"DepthwiseConv2dNativeBackpropInput", transposed_depthwise},
      {"FusedPadConv2D", pad_and_convolve},
      {"FusedResizeAndPadConv2D", resize_pad_and_convolve},
      {"_FusedConv2D", fused_convolution<convolution<4>>},
      {"_FusedDepthwiseConv2dNative", fused_convolution<depthwise>},
      {"_FusedMatMul", fused_matmul},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
