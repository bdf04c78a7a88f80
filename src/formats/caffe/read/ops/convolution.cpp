// Convolutions, and the other layers that multiply by a matrix of weights.
#include <array>

#include "builder/indexing.hpp"
#include "builder/windows.hpp"
#include "formats/caffe/read/ops/families.hpp"

namespace netgraft::caffe {
namespace {

/// The axes before `axis` are batch axes, of which there may be any number, and those after it are spatial.
struct Geometry {
  int64_t axis;
  Window window;
  Dim channels;
};

Geometry geometry_of(Layer& l) {
  l.ignore("force_nd_im2col");  // Chooses among kernels.
  const int64_t axis = l.axis_param("axis", 1);
  const int64_t rank = l.bottom()->rank() - axis - 1;
  require(rank > 0, "its bottom of shape {} has no spatial axes", to_string(l.bottom()->shape()));
  Ints pads = l.spatial_param("pad", "pad", rank, 0);
  for (int64_t i = 0; i < rank; ++i) pads.push_back(pads[i]);
  const Window window{.kernel = l.spatial_param("kernel_size", "kernel", rank),
                      .strides = l.spatial_param("stride", "stride", rank, 1),
                      .dilations = l.spatial_param("dilation", "dilation", rank, 1),
                      .pads = pads};
  return {.axis = axis, .window = *portable_window(l.bottom(), window), .channels = l.bottom()->dim(axis)};
}

/// Applies the ONNX operator to each bottom, with the same weights.
Values apply(Layer& l, std::string_view op, const Geometry& geometry, int64_t groups, Value* weights, Value* bias) {
  const int64_t axis = geometry.axis;
  Attributes attributes = attributes_of(geometry.window);
  if (groups != 1) attributes.set({"group", groups});
  Values tops;
  for (Value* x : l.bottoms()) {
    require_same_shape(l.bottom(), x);
    if (op == "Conv") {
      for (size_t i = 0; i < geometry.window.rank(); ++i) {
        const Dim room = x->dim(axis + 1 + i) + (2 * geometry.window.pads[i]) - geometry.window.extent(i);
        require(room.constant().value_or(0) >= 0, "its kernel is larger than its bottom of shape {}",
                to_string(x->shape()));
      }
    }
    tops.push_back(
        in_one_batch(l, x, axis, [&](Value* batch) { return l.op(op, {batch, weights, bias}, attributes); }));
  }
  return tops;
}

Shape kernel_shape(Dim first, Dim second, const Window& window) {
  Shape shape{first, second};
  shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
  return shape;
}

Value* take_bias(Layer& l, int64_t outputs) { return l.flag("bias_term", true) ? l.take_blob({outputs}) : nullptr; }

Values convolve_in_groups(Layer& l, const Geometry& geometry, int64_t outputs, int64_t groups, bool transposed) {
  const Dim channels = geometry.channels;
  require(outputs % groups == 0 && channels.constant().value_or(0) % groups == 0,
          "{} groups don't divide its {} channels and {} outputs", groups, channels, outputs);
  const Shape shape = transposed ? kernel_shape(channels, outputs / groups, geometry.window)
                                 : kernel_shape(outputs, floor_div(channels, groups), geometry.window);
  Value* weights = l.take_blob(shape);
  return apply(l, transposed ? "ConvTranspose" : "Conv", geometry, groups, weights, take_bias(l, outputs));
}

template <bool transposed>
Outputs convolution(Layer& l) {
  const int64_t outputs = l.positive_param("num_output");
  return convolve_in_groups(l, geometry_of(l), outputs, l.positive_param("group", 1), transposed);
}

int64_t known_channels(const Geometry& geometry) {
  require(geometry.channels.is_constant(), "its number of channels must be known; fix it with --input-shapes");
  return geometry.channels.value();
}

/// Some forks want the group stated, and others take it from the bottom.
Outputs depthwise_convolution(Layer& l) {
  const Geometry geometry = geometry_of(l);
  const int64_t groups = l.has("group") ? l.positive_param("group") : known_channels(geometry);
  return convolve_in_groups(l, geometry, l.positive_param("num_output", groups), groups, false);
}

/// A convolution in which each output picks one element of the window.
Outputs image_to_columns(Layer& l) {
  for (const char* unused : {"num_output", "bias_term", "group"}) l.ignore(unused);  // Caffe doesn't read them here.
  const Geometry geometry = geometry_of(l);
  const int64_t channels = known_channels(geometry);
  const int64_t taps = element_count(geometry.window.kernel);
  Value* positions = l.op("Range", {l.integer(0), l.integer(taps), l.integer(1)});
  Value* identity = l.cast(l.op("Equal", {l.unsqueeze(positions, {1}), positions}), DType::Float32);
  Value* weights = l.reshape(l.op("Tile", {identity, l.ints({channels, 1})}),
                             *to_ints(kernel_shape(channels * taps, 1, geometry.window)));
  return apply(l, "Conv", geometry, channels, weights, nullptr);
}

Outputs inner_product(Layer& l) {
  Value* x = l.bottom();
  const int64_t axis = l.axis_param("axis", 1);
  const int64_t outputs = l.positive_param("num_output");
  const bool transposed = l.flag("transpose");
  const Dim inputs = product(sizes_between(x, axis));
  Value* weights = l.take_blob(transposed ? Shape{inputs, outputs} : Shape{outputs, inputs});
  Value* y = l.op("Gemm", {l.as_matrix(x, axis), weights, take_bias(l, outputs)}, {{"transB", !transposed}});
  return axis == 1 ? y : l.reshape(y, l.concat({l.sizes_of(x, axis_range(0, axis)), l.ints({outputs})}, 0));
}

Outputs embed(Layer& l) {
  const int64_t outputs = l.positive_param("num_output");
  Value* table = l.take_blob({l.positive_param("input_dim"), outputs});
  Value* rows = l.gather(table, l.cast(l.bottom(), DType::Int64));
  Value* bias = take_bias(l, outputs);
  return bias != nullptr ? l.add(rows, bias) : rows;
}

Outputs parameter(Layer& l) { return l.take_blob(to_shape(l.ints_param("shape_dim"))); }

}  // namespace

Family convolution_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Convolution", layer<convolution<false>, 1, kAnyNumber>},
      {"ConvolutionDepthwise", layer<depthwise_convolution>},
      {"Deconvolution", layer<convolution<true>, 1, kAnyNumber>},
      {"DepthwiseConvolution", layer<depthwise_convolution>},
      {"Embed", layer<embed>},
      {"Im2col", layer<image_to_columns>},
      {"InnerProduct", layer<inner_product>},
      {"Parameter", layer<parameter, 0>},
  });
  return kTranslators;
}

}  // namespace netgraft::caffe
