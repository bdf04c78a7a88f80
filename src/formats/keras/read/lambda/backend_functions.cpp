// keras.backend, usually imported as K, and keras.activations.
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/lambda/expressions.hpp"
#include "formats/keras/read/lambda/library.hpp"

namespace netgraft::keras::python {
namespace {

using namespace std::string_view_literals;

std::string_view own_name(const Call& call) { return call.function.substr(call.function.find('.') + 1); }

/// These are settings of the machine. The values are those that Keras starts with.
Object k_setting(Call& call) {
  if (call.function == "K.epsilon") return 1e-7;
  if (call.function == "K.learning_phase") return int64_t{0};
  if (call.function == "K.floatx") return "float32"sv;
  return call.function == "K.backend" ? "tensorflow"sv : "channels_last"sv;
}

/// For a function that is TensorFlow's of the same name.
Object k_as_tensorflow(Call& call) {
  Keywords arguments{{"0", call["x"]}};
  return call.tracer.emit(fmt::format("tf.{}", own_name(call)), arguments);
}

Object k_binary(Call& call) {
  return call.tracer.emit(fmt::format("tf.{}", own_name(call)), {{"0", call["x"]}, {"y", call["y"]}});
}

Object k_reduce(Call& call) {
  const std::string_view name = own_name(call) == "var" ? "variance" : own_name(call);
  Value* x = call.tensor("x");
  const bool averages = name == "mean" || name == "variance" || name == "std";
  if (averages && x->dtype() == DType::Bool) x = call.tracer.c.cast(x, DType::Float32);
  return call.tracer.emit(fmt::format("tf.reduce_{}", name),
                          {{"0", x}, {"axis", call["axis"]}, {"keepdims", call["keepdims"]}});
}

Object k_sqrt(Call& call) {
  return call.tracer.emit("tf.sqrt", {{"0", call.tracer.emit("tf.maximum", {{"0", call["x"]}, {"y", 0.0}})}});
}

Object k_clip(Call& call) {
  const Object& low = call["min_value"];
  const Object& high = call["max_value"];
  const bool is_inverted = low.is_number() && high.is_number() && high.real() < low.real();
  Object y = call["x"];
  if (!high.is<None>()) y = call.tracer.emit("tf.minimum", {{"0", y}, {"y", is_inverted ? low : high}});
  return low.is<None>() ? y : Object(call.tracer.emit("tf.maximum", {{"0", y}, {"y", low}}));
}

Object k_hard_sigmoid(Call& call) { return call.tracer.c.op("HardSigmoid", {call.tensor("x")}, {{"alpha", 0.2}}); }

Object k_activation(Call& call) {
  return call.tracer.emit("Activation", {{"0", call["x"]}, {"activation", own_name(call)}});
}

Object k_constant(Call& call) {
  Value* content = call.tracer.tensor(call["value"], dtype_in(call["dtype"]).value_or(DType::Float32));
  if (call.function == "K.variable" || call["shape"].is<None>()) return content;
  return call.tracer.emit(content->rank() == 0 ? "tf.broadcast_to" : "tf.reshape",
                          {{"0", content}, {"shape", call["shape"]}});
}

Object k_to_floatx(Call& call) { return call.tracer.tensor(call["x"], DType::Float32); }
Object k_dtype(Call& call) { return name_of(call.tensor("x")->dtype()); }

Object k_arange(Call& call) {
  Object start = call["start"];
  if (call["stop"].is<None>() && start.is_number() && start.real() < 0) start = int64_t{0};
  Value* steps = call.tracer.emit("tf.range", {{"0", start}, {"limit", call["stop"]}, {"delta", call["step"]}});
  return call.tracer.tensor(steps, dtype_in(call["dtype"]));
}

Object k_dot(Call& call) {
  Value* x = call.tracer.tensor(call.first());
  Value* y = call.tensor(call.function == "K.dot" ? "y" : "x2");
  if (y->rank() <= 2) return call.tracer.emit("ops.Matmul", {{"0", x}, {"1", y}});
  return tensor_dot(call.tracer, x, y, {-1}, {-2});
}

Object k_batch_dot(Call& call) {
  Tracer& tracer = call.tracer;
  Value* x = call.tensor("x");
  Value* y = call.tensor("y");
  // Keras's releases for TensorFlow 1 took all leading axes for batches.
  if (x->rank() > 3 || y->rank() > 3) tracer.require_tensorflow_2("K.batch_dot above rank 3");
  Object axes = call["axes"];
  if (axes.is<None>()) axes = tracer.heap.tuple({x->rank() - 1, y->rank() == 2 ? 1 : y->rank() - 2});
  return tracer.emit("Dot", {{"0", tracer.heap.list({x, y})}, {"axes", axes}});
}

Object k_flatten(Call& call) { return call.tracer.emit("ops.Ravel", {{"0", call["x"]}}); }

/// A condition of lower rank goes with the leading axes.
Object k_switch(Call& call) {
  Context& c = call.tracer.c;
  Value* condition = call.tracer.tensor(call["condition"], DType::Bool);
  const int64_t rank = call.tensor("then_expression")->rank();
  require(rank == call.tensor("else_expression")->rank(), "its two results differ in rank");
  require(condition->rank() != 1 || rank == 1,
          "its releases disagree on the axis that a vector of conditions goes with");
  condition = c.unsqueeze(condition, axis_range(condition->rank(), rank));
  return call.tracer.emit("tf.where",
                          {{"0", condition}, {"x", call["then_expression"]}, {"y", call["else_expression"]}});
}

Object k_in_phase(Call& call) {
  const bool is_training = is_true(call["training"]);
  return call[is_training == (call.function == "K.in_train_phase") ? "x" : "alt"];
}

Object k_resize_images(Call& call) {
  if (call["interpolation"].text() != "nearest") call.tracer.require_tensorflow_2("K.resize_images");
  const Object factors = call.tracer.heap.tuple({call["height_factor"], call["width_factor"]});
  return call.tracer.emit("UpSampling2D", {{"0", call["x"]},
                                           {"size", factors},
                                           {"data_format", call["data_format"]},
                                           {"interpolation", call["interpolation"]}});
}

Object k_pool(Call& call) {
  const std::string_view mode = call["pool_mode"].text();
  require(mode == "max" || mode == "avg", "the mode '{}' is not supported", mode);
  return call.tracer.emit(mode == "max" ? "ops.MaxPool" : "ops.AveragePool", {{"0", call["x"]},
                                                                              {"pool_size", call["pool_size"]},
                                                                              {"strides", call["strides"]},
                                                                              {"padding", call["padding"]},
                                                                              {"data_format", call["data_format"]}});
}

}  // namespace

Signatures backend_signatures() {
  const Parameter alpha = Parameter("alpha").passed_as("negative_slope");
  return {
      {{"K.backend", "K.epsilon", "K.floatx", "K.image_data_format", "K.learning_phase"}, {}, k_setting},
      {{"K.abs", "K.cos", "K.exp", "K.log", "K.round", "K.shape", "K.sigmoid", "K.sign", "K.sin", "K.softplus",
        "K.softsign", "K.square", "K.stop_gradient", "K.tanh", "K.transpose"},
       {"x"},
       k_as_tensorflow},
      {{"K.equal", "K.greater", "K.greater_equal", "K.less", "K.less_equal", "K.maximum", "K.minimum", "K.not_equal"},
       {"x", "y"},
       k_binary},
      {{"K.pow"}, {"x", Parameter("a").passed_as("y")}, nullptr, "tf.pow"},
      {{"K.sqrt"}, {"x"}, k_sqrt},
      {{"K.clip"}, {"x", "min_value", "max_value"}, k_clip},
      {{"K.switch"}, {"condition", "then_expression", "else_expression"}, k_switch},
      {{"K.in_test_phase", "K.in_train_phase"}, {"x", "alt", "training"}, k_in_phase},

      {{"K.relu"}, {"x", alpha, "max_value", "threshold"}, nullptr, "ops.ReLU"},
      {{"activations.relu"},
       {"x", "negative_slope", "max_value", "threshold", Parameter("alpha").passed_as("negative_slope")},
       nullptr,
       "ops.ReLU"},
      {{"K.elu", "activations.elu"}, {"x", "alpha"}, nullptr, "ops.Elu"},
      {{"K.softmax", "activations.softmax"}, {"x", {"axis", -1}}, nullptr, "tf.softmax"},
      {{"activations.gelu"}, {"x", "approximate"}, nullptr, "tf.gelu"},
      {{"K.hard_sigmoid"}, {"x"}, k_hard_sigmoid},
      {{"activations.exponential", "activations.hard_sigmoid", "activations.mish", "activations.selu",
        "activations.sigmoid", "activations.softplus", "activations.softsign", "activations.swish", "activations.tanh"},
       {"x"},
       k_activation},

      {{"K.all", "K.any", "K.max", "K.mean", "K.min", "K.prod", "K.std", "K.sum", "K.var"},
       {"x", "axis", "keepdims"},
       k_reduce},
      {{"K.argmax"}, {"x", {"axis", -1}}, nullptr, "tf.argmax"},
      {{"K.argmin"}, {"x", {"axis", -1}}, nullptr, "tf.argmin"},
      {{"K.cumsum"}, {"x", {"axis", 0}}, nullptr, "tf.cumsum"},
      {{"K.cumprod"}, {"x", {"axis", 0}}, nullptr, "ops.Cumprod"},
      {{"K.l2_normalize"}, {"x", "axis"}, nullptr, "tf.l2_normalize"},
      {{"K.dot"}, {"x", "y"}, k_dot},
      {{"ops.dot"}, {"x1", "x2"}, k_dot},
      {{"K.batch_dot"}, {"x", "y", "axes"}, k_batch_dot},

      {{"K.cast"}, {"x", "dtype"}, nullptr, "tf.cast"},
      {{"K.cast_to_floatx"}, {"x"}, k_to_floatx},
      {{"K.constant"}, {"value", "dtype", "shape"}, k_constant},
      {{"K.variable"}, {"value", "dtype"}, k_constant},
      {{"K.ones"}, {"shape", "dtype"}, nullptr, "tf.ones"},
      {{"K.zeros"}, {"shape", "dtype"}, nullptr, "tf.zeros"},
      {{"K.ones_like"}, {"x", "dtype"}, nullptr, "tf.ones_like"},
      {{"K.zeros_like"}, {"x", "dtype"}, nullptr, "tf.zeros_like"},
      {{"K.arange"}, {"start", "stop", {"step", 1}, {"dtype", "int32"sv}}, k_arange},
      {{"K.one_hot"}, {"indices", "num_classes"}, nullptr, "tf.one_hot"},
      {{"K.random_normal"}, {"shape", {"mean", 0}, {"stddev", 1}, "dtype", "seed"}, random_call},
      {{"K.random_uniform"}, {"shape", {"minval", 0}, {"maxval", 1}, "dtype", "seed"}, random_call},

      {{"K.int_shape"}, {"x"}, static_shape_call},
      {{"K.ndim"}, {"x"}, rank_call},
      {{"K.dtype"}, {"x"}, k_dtype},
      {{"K.reshape"}, {"x", "shape"}, nullptr, "tf.reshape"},
      {{"K.flatten"}, {"x"}, k_flatten},
      {{"K.batch_flatten"}, {"x"}, nullptr, "Flatten"},
      {{"K.expand_dims"}, {"x", {"axis", -1}}, nullptr, "tf.expand_dims"},
      {{"K.squeeze"}, {"x", "axis"}, nullptr, "tf.squeeze"},
      {{"K.permute_dimensions"}, {"x", Parameter("pattern").passed_as("perm")}, nullptr, "tf.transpose"},
      {{"K.concatenate"}, {"tensors", {"axis", -1}}, nullptr, "tf.concat"},
      {{"K.stack"}, {"x", {"axis", 0}}, nullptr, "tf.stack"},
      {{"K.tile"}, {"x", Parameter("n").passed_as("multiples")}, nullptr, "tf.tile"},
      {{"K.repeat"}, {"x", "n"}, nullptr, "RepeatVector"},
      {{"K.repeat_elements"}, {"x", Parameter("rep").passed_as("repeats"), "axis"}, nullptr, "tf.repeat"},
      {{"K.reverse"}, {"x", Parameter("axes").passed_as("axis")}, nullptr, "tf.reverse"},
      {{"K.gather"}, {"reference", "indices"}, nullptr, "tf.gather"},
      {{"K.slice"}, {"x", Parameter("start").passed_as("begin"), "size"}, nullptr, "tf.slice"},
      {{"K.temporal_padding"}, {"x", {"padding", 1}}, nullptr, "ZeroPadding1D"},
      {{"K.spatial_2d_padding"}, {"x", {"padding", 1}, "data_format"}, nullptr, "ZeroPadding2D"},
      {{"K.resize_images"},
       {"x", "height_factor", "width_factor", "data_format", {"interpolation", "nearest"sv}},
       k_resize_images},
      {{"K.pool2d"}, {"x", "pool_size", {"strides", 1}, "padding", "data_format", {"pool_mode", "max"sv}}, k_pool},
  };
}

}  // namespace netgraft::keras::python
