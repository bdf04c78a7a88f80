// TensorFlow's functions. Those of tf.math, tf.nn and tf.linalg are listed as if they were in tf itself.
#include <algorithm>
#include <array>

#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/lambda/expressions.hpp"
#include "formats/keras/read/lambda/library.hpp"
#include "formats/keras/read/ops/call.hpp"

namespace netgraft::keras::python {
namespace {

using namespace std::string_view_literals;

Object tf_constant(Call& call) {
  const Object& value = call["value"];
  std::optional<DType> dtype = dtype_in(call["dtype"]);
  if (!dtype && value.is<Array>() && value.as<Array>().value->rank() > 0) dtype = value.as<Array>().value->dtype();
  Value* content = call.tracer.tensor(value, dtype);
  if (call["shape"].is<None>()) return content;
  return call.tracer.emit(content->rank() == 0 ? "tf.broadcast_to" : "tf.reshape",
                          {{"0", content}, {"shape", call["shape"]}});
}

Object tf_cast_by_name(Call& call) {
  return call.tracer.tensor(call["x"], call.function.ends_with("float") ? DType::Float32 : DType::Int32);
}

Object tf_where(Call& call) {
  require(!call["x"].is<None>(), "only the form with three arguments is supported");
  // There a vector chose among rows.
  if (call.tensor("condition")->rank() == 1 && call.tensor("x")->rank() > 1)
    call.tracer.require_tensorflow_2("tf.where");
  return call.forward();
}

Object tf_size(Call& call) {
  Value* x = call.tensor("input");
  return call.tracer.c.cast(count_along(call.tracer.c, x, all_axes(x)), DType::Int32);
}

Object tf_tensordot(Call& call) {
  Value* x = call.tracer.tensor(call.first());
  Value* y = call.tensor(call.function == "tf.tensordot" ? "b" : "x2");
  const Object& axes = call["axes"];
  if (axes.is_integer()) {
    const int64_t count = axes.integer();
    require(count >= 0 && count <= x->rank(), "its axes don't fit");
    return tensor_dot(call.tracer, x, y, axis_range(x->rank() - count, x->rank()), axis_range(0, count));
  }
  const auto axes_of = [&](int64_t side) {
    const auto known = call.tracer.tensor(item_at(call.tracer, axes, side), DType::Int64)->known_content();
    require(known.has_value(), "its axes must be known when converting");
    return known->ints();
  };
  return tensor_dot(call.tracer, x, y, axes_of(0), axes_of(1));
}

Object tf_resize(Call& call) {
  call.tracer.require_tensorflow_2("tf.image.resize");
  return call.forward();
}

/// TensorFlow 1's, which put pixels at whole coordinates.
Object tf_old_resize(Call& call) {
  Context& c = call.tracer.c;
  constexpr auto kMethods = std::to_array<std::string_view>({"bilinear", "nearest", "bicubic", "area"});
  constexpr auto kKernels =
      std::to_array<std::string_view>({"ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"});
  const bool has_method = call.function.ends_with("resize_images") || call.function.ends_with("resize");
  const auto is_chosen = [&](std::string_view method) {
    if (!has_method) return call.function.contains(method);
    if (call["method"].is_integer())
      return call["method"].integer() == std::ranges::find(kMethods, method) - kMethods.begin();
    return call["method"].text() == method;
  };
  const auto* method = std::ranges::find_if(kMethods, is_chosen);
  require(method != kMethods.end(), "its method is not supported");
  Attributes attributes{{"align_corners", is_true(call["align_corners"])}};
  if (!has_method && is_true(call["half_pixel_centers"])) attributes.set({"half_pixel_centers", true});
  Value* images = call.tensor("images");
  // With a method, it returns images of the right size as they are, in their own type.
  require(!has_method || images->dtype() == DType::Float32, "only float32 images are supported");
  const bool is_single = images->rank() == 3;
  Value* y = tf_op(c, kKernels[method - kMethods.begin()],
                   {is_single ? c.unsqueeze(images, {0}) : images, call.tracer.tensor(call["size"], DType::Int32)},
                   attributes);
  return is_single ? c.squeeze(y, {0}) : y;
}

Value* float_images(Call& call) {
  Value* images = call.tracer.tensor(call.first());
  require(is_float(images->dtype()) && images->rank() >= 3, "only images of floats are supported");
  return images;
}

Object tf_grayscale(Call& call) {
  Context& c = call.tracer.c;
  Value* images = float_images(call);
  const Reals shares{0.2989, 0.5870, 0.1140};
  return c.op("MatMul", {images, c.constant(Tensor::of_reals(images->dtype(), {3, 1}, shares))});
}

Object tf_gray_to_rgb(Call& call) {
  Value* images = call.tensor("images");
  return call.tracer.c.concat({images, images, images}, -1);
}

Object tf_standardize_images(Call& call) {
  Context& c = call.tracer.c;
  Value* images = c.cast(call.tensor("image"), DType::Float32);
  require(images->rank() >= 3, "it needs images");
  const Ints axes = axis_range(images->rank() - 3, images->rank());
  const Moments moments = moments_of(c, images, axes);
  Value* least = c.op("Reciprocal", {c.op("Sqrt", {c.cast(count_along(c, images, axes), DType::Float32)})});
  return c.div(moments.centred, c.op("Max", {c.op("Sqrt", {moments.variance}), least}));
}

Object tf_flip_images(Call& call) {
  const int64_t axis = call.function.ends_with("left_right") ? -2 : -3;
  return call.tracer.emit("tf.reverse", {{"0", call["image"]}, {"axis", axis}});
}

Object tf_local_response_normalization(Call& call) {
  return tf_op(call.tracer.c, "LRN", {call.tensor("input")},
               {{"depth_radius", call["depth_radius"].integer()},
                {"bias", call["bias"].real()},
                {"alpha", call["alpha"].real()},
                {"beta", call["beta"].real()}});
}

Object tf_moments(Call& call) {
  const Keywords arguments{{"0", call["x"]}, {"axis", call["axes"]}, {"keepdims", call["keepdims"]}};
  Tracer& tracer = call.tracer;
  return tracer.heap.tuple({tracer.emit("tf.reduce_mean", arguments), tracer.emit("tf.reduce_variance", arguments)});
}

Object tf_matrix_transpose(Call& call) { return swapped(call.tracer.c, call.tensor("a"), -1, -2); }

Object tf_gather_nd(Call& call) {
  return tf_op(call.tracer.c, "GatherNd", {call.tensor("params"), call.tensor("indices")});
}

template <OpName op>
Object tf_kernel(Call& call) {
  return tf_op(call.tracer.c, op.view(), {call.tracer.tensor(call.first())});
}

}  // namespace

Signatures tensorflow_signatures() {
  return {
      {{"tf.abs",      "tf.atan",       "tf.ceil",   "tf.cos",   "tf.erf",         "tf.exp",
        "tf.floor",    "tf.is_nan",     "tf.log",    "tf.log1p", "tf.log_sigmoid", "tf.logical_not",
        "tf.negative", "tf.reciprocal", "tf.round",  "tf.rsqrt", "tf.sigmoid",     "tf.sign",
        "tf.sin",      "tf.sqrt",       "tf.square", "tf.tanh"},
       {"x"}},
      {{"tf.identity", "tf.stop_gradient"}, {"input"}},
      {{"tf.acos"}, {"x"}, tf_kernel<"Acos">},
      {{"tf.asin"}, {"x"}, tf_kernel<"Asin">},
      {{"tf.cosh"}, {"x"}, tf_kernel<"Cosh">},
      {{"tf.expm1"}, {"x"}, tf_kernel<"Expm1">},
      {{"tf.is_finite"}, {"x"}, tf_kernel<"IsFinite">},
      {{"tf.sinh"}, {"x"}, tf_kernel<"Sinh">},
      {{"tf.tan"}, {"x"}, tf_kernel<"Tan">},
      {{"tf.elu", "tf.relu", "tf.relu6", "tf.selu", "tf.softplus", "tf.softsign"}, {"features"}},
      {{"tf.silu", "tf.swish"}, {"features", "beta"}, nullptr, "tf.silu"},
      {{"tf.gelu"}, {"features", "approximate"}},
      {{"tf.leaky_relu"}, {"features", "alpha"}},
      {{"tf.softmax", "tf.log_softmax"}, {"logits", "axis"}},

      {{"tf.add", "tf.divide_no_nan", "tf.equal", "tf.floormod", "tf.greater", "tf.greater_equal", "tf.less",
        "tf.less_equal", "tf.logical_and", "tf.logical_or", "tf.maximum", "tf.minimum", "tf.multiply", "tf.not_equal",
        "tf.pow", "tf.squared_difference", "tf.subtract"},
       {"x", "y"}},
      {{"tf.divide", "tf.truediv"}, {"x", "y"}, nullptr, "tf.truediv"},
      {{"tf.floordiv", "tf.floor_div"}, {"x", "y"}, nullptr, "tf.floor_div"},
      {{"tf.mod"}, {"x", "y"}, nullptr, "tf.floormod"},
      {{"tf.scalar_mul"}, {"scalar", Parameter("x").passed_as("y")}, nullptr, "tf.multiply"},
      {{"tf.atan2"}, {"y", "x"}},
      {{"tf.add_n"}, {"inputs"}},
      {{"tf.bias_add"}, {"value", "bias", "data_format"}},
      {{"tf.clip_by_value"}, {"t", "clip_value_min", "clip_value_max"}},
      {{"tf.where"}, {"condition", "x", "y"}, tf_where},

      {{"tf.cast"}, {"x", "dtype"}},
      {{"tf.to_float", "tf.to_int32", "tf.compat.v1.to_float", "tf.compat.v1.to_int32"}, {"x"}, tf_cast_by_name},
      {{"tf.constant", "tf.convert_to_tensor"}, {"value", "dtype", "shape"}, tf_constant},
      {{"tf.ones", "tf.zeros"}, {"shape", "dtype"}},
      {{"tf.ones_like", "tf.zeros_like"}, {"input", "dtype"}},
      {{"tf.fill"}, {"dims", "value"}},
      {{"tf.range"}, {"start", "limit", "delta", "dtype"}},
      {{"tf.one_hot"}, {"indices", "depth", "on_value", "off_value", "axis", "dtype"}},
      {{"tf.random.normal", "tf.random_normal"}, {"shape", {"mean", 0}, {"stddev", 1}, "dtype", "seed"}, random_call},
      {{"tf.random.uniform", "tf.random_uniform"},
       {"shape", {"minval", 0}, {"maxval", 1}, "dtype", "seed"},
       random_call},

      {{"tf.reduce_all", "tf.reduce_any", "tf.reduce_logsumexp", "tf.reduce_max", "tf.reduce_mean", "tf.reduce_min",
        "tf.reduce_prod", "tf.reduce_std", "tf.reduce_sum", "tf.reduce_variance"},
       {"input_tensor", "axis", "keepdims"}},
      {{"tf.moments"}, {"x", "axes", "shift", "keepdims"}, tf_moments},
      {{"tf.argmax", "tf.argmin"}, {"input", "axis", "output_type"}},
      {{"tf.argsort", "tf.sort"}, {"values", "axis", "direction", "stable"}},
      {{"tf.top_k"}, {"input", "k", "sorted"}, top_k_call},
      {{"tf.cumsum"}, {"x", "axis", "exclusive", "reverse"}},
      {{"tf.l2_normalize"}, {"x", "axis", "epsilon"}},
      {{"tf.norm"}, {"tensor", "ord", "axis", "keepdims"}},
      {{"tf.matmul"}, {"a", "b", "transpose_a", "transpose_b", "adjoint_a", "adjoint_b"}},
      {{"tf.einsum"}, {"equation", "*operands"}, einsum_call},
      {{"tf.tensordot"}, {"a", "b", "axes"}, tf_tensordot},
      {{"ops.tensordot"}, {"x1", "x2", {"axes", 2}}, tf_tensordot},

      {{"tf.shape"}, {"input", "out_type"}},
      {{"tf.size"}, {"input"}, tf_size},
      {{"tf.reshape"}, {"tensor", "shape"}},
      {{"tf.broadcast_to"}, {"input", "shape"}},
      {{"tf.expand_dims", "tf.squeeze"}, {"input", "axis"}},
      {{"tf.transpose"}, {"a", "perm", "conjugate"}},
      {{"tf.matrix_transpose"}, {"a"}, tf_matrix_transpose},
      {{"tf.concat", "tf.stack"}, {"values", "axis"}},
      {{"tf.split"}, {"value", "num_or_size_splits", "axis", "num"}, split_call},
      {{"tf.unstack"}, {"value", "num", {"axis", 0}}, unstack_call},
      {{"tf.tile"}, {"input", "multiples"}},
      {{"tf.repeat"}, {"input", "repeats", "axis"}},
      {{"tf.pad"}, {"tensor", "paddings", "mode", "constant_values"}},
      {{"tf.reverse"}, {"tensor", "axis"}},
      {{"tf.roll"}, {"input", "shift", "axis"}},
      {{"tf.slice"}, {"input_", "begin", "size"}},
      {{"tf.gather"}, {"params", "indices", "validate_indices", "axis", "batch_dims"}},
      {{"tf.gather_nd"}, {"params", "indices"}, tf_gather_nd},
      {{"tf.tensor_scatter_nd_add", "tf.tensor_scatter_nd_max", "tf.tensor_scatter_nd_min", "tf.tensor_scatter_nd_sub",
        "tf.tensor_scatter_nd_update"},
       {"tensor", "indices", "updates"}},
      {{"tf.depth_to_space", "tf.compat.v1.depth_to_space"},
       {"input", "block_size", "data_format"},
       nullptr,
       "tf.depth_to_space"},
      {{"tf.space_to_depth", "tf.compat.v1.space_to_depth"},
       {"input", "block_size", "data_format"},
       nullptr,
       "tf.space_to_depth"},

      {{"tf.image.resize"}, {"images", "size", "method", "preserve_aspect_ratio", "antialias"}, tf_resize},
      {{"tf.image.resize_images", "tf.compat.v1.image.resize_images", "tf.compat.v1.image.resize"},
       {"images", "size", {"method", "bilinear"sv}, "align_corners"},
       tf_old_resize},
      {{"tf.image.resize_bicubic", "tf.image.resize_bilinear", "tf.image.resize_nearest_neighbor",
        "tf.compat.v1.image.resize_bicubic", "tf.compat.v1.image.resize_bilinear",
        "tf.compat.v1.image.resize_nearest_neighbor"},
       {"images", "size", "align_corners", "name", "half_pixel_centers"},
       tf_old_resize},
      {{"tf.image.flip_left_right", "tf.image.flip_up_down"}, {"image"}, tf_flip_images},
      {{"tf.image.grayscale_to_rgb"}, {"images"}, tf_gray_to_rgb},
      {{"tf.image.rgb_to_grayscale"}, {"images"}, tf_grayscale},
      {{"tf.image.rgb_to_hsv"}, {"images"}, tf_kernel<"RGBToHSV">},
      {{"tf.image.per_image_standardization"}, {"image"}, tf_standardize_images},
      {{"tf.lrn", "tf.local_response_normalization"},
       {"input", {"depth_radius", 5}, {"bias", 1}, {"alpha", 1}, {"beta", Object(0.5)}},
       tf_local_response_normalization},
  };
}

}  // namespace netgraft::keras::python
