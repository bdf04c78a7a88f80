// Element-wise operators used as layers: those of keras.ops, and TensorFlow's functions in Keras 2.
#include <algorithm>
#include <array>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/families.hpp"

namespace netgraft::keras {
namespace {

Values pair(Context& c) { return promoted(c, {given_name(c, {"0", "x1"}), given_name(c, {"1", "x2", "y", "other"})}); }

template <OpName op>
Outputs unary(Context& c) {
  return tf_op(c, op.view(), {first(c)});
}

template <OpName op>
Outputs real_unary(Context& c) {
  return tf_op(c, op.view(), {as_float(c, first(c))});
}

template <OpName op>
Outputs binary(Context& c) {
  return tf_op(c, op.view(), pair(c));
}

template <OpName op>
Outputs real_binary(Context& c) {
  Values operands = pair(c);
  // TensorFlow divides wide integers as float64.
  const bool is_wide = is_tensorflow(c) && is_integer(operands[0]->dtype()) && bit_width(operands[0]->dtype()) >= 32;
  for (Value*& x : operands) x = is_wide ? c.cast(x, DType::Float64) : as_float(c, x);
  return tf_op(c, op.view(), operands);
}

template <OpName op>
Outputs logical(Context& c) {
  Values operands = op.view() == "Not" ? Values{first(c)} : pair(c);
  for (Value*& x : operands) x = c.cast(x, DType::Bool);
  return c.op(op.view(), operands);
}

template <int base>
Outputs logarithm(Context& c) {
  return times(c, c.op("Log", {as_float(c, first(c))}), 1 / std::log(base));
}

Outputs round(Context& c) {
  Value* x = first(c);
  const int64_t decimals = c.int_attr("decimals", 0);
  require(decimals == 0 || is_float(x->dtype()), "it rounds integers to {} decimals", decimals);
  if (decimals == 0) return tf_op(c, "Round", {x});
  return rounded_to(c, x, decimals);
}

Outputs cast(Context& c) {
  require(!c.flag("sparse") && !c.flag("ragged"), "sparse and ragged tensors are not supported");
  Value* x = first(c);
  return c.cast(x, dtype_option(c, "dtype").value_or(x->dtype()));
}

template <int filler>
Outputs filled_like(Context& c) {
  c.ignore("optimize");  // Whether TensorFlow folds it.
  Value* x = first(c);
  return c.fill(c.shape_of(x), c.scalar(dtype_option(c, "dtype").value_or(x->dtype()), filler));
}

Outputs clip(Context& c) {
  Value* x = first(c);
  const auto bound = [&](std::initializer_list<const char*> names) {
    return tensor(c, given_name(c, names), x->dtype());
  };
  return tf_op(c, "ClipByValue", {x, bound({"x_min", "clip_value_min"}), bound({"x_max", "clip_value_max"})});
}

Outputs where(Context& c) {
  Values operands = promoted(c, {given_name(c, {"1", "x1", "x"}), given_name(c, {"2", "x2", "y"})});
  return select(c, tensor(c, "0", DType::Bool), operands[0], operands[1]);
}

Outputs add_all(Context& c) { return tf_op(c, "AddN", promoted(c, items_of(c, "0"))); }

Outputs bias_add(Context& c) {
  const std::string format = c.text_attr("data_format", "NHWC");
  return tf_op(c, "BiasAdd", promoted(c, {"0", "bias"}),
               {{"data_format", std::string(format.starts_with("NC") ? "NCHW" : "NHWC")}});
}

Outputs atan2(Context& c) { return tf_op(c, "Atan2", promoted(c, {"0", "x"})); }

}  // namespace

Family elementwise_operators() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"ops.Abs", unary<"Abs">},
      {"ops.Absolute", unary<"Abs">},
      {"ops.Add", binary<"AddV2">},
      {"ops.Arccos", real_unary<"Acos">},
      {"ops.Arcsin", real_unary<"Asin">},
      {"ops.Arcsinh", real_unary<"Asinh">},
      {"ops.Arctan", real_unary<"Atan">},
      {"ops.Arctan2", real_binary<"Atan2">},
      {"ops.Arctanh", real_unary<"Atanh">},
      {"ops.Cast", cast},
      {"ops.Ceil", real_unary<"Ceil">},
      {"ops.Clip", clip},
      {"ops.ConvertToTensor", cast},
      {"ops.Copy", unary<"Identity">},
      {"ops.Cos", real_unary<"Cos">},
      {"ops.Cosh", real_unary<"Cosh">},
      {"ops.Divide", real_binary<"RealDiv">},
      {"ops.DivideNoNan", real_binary<"DivNoNan">},
      {"ops.Equal", binary<"Equal">},
      {"ops.Erf", real_unary<"Erf">},
      {"ops.Exp", real_unary<"Exp">},
      {"ops.Expm1", real_unary<"Expm1">},
      {"ops.Floor", real_unary<"Floor">},
      {"ops.FloorDivide", binary<"FloorDiv">},
      {"ops.Greater", binary<"Greater">},
      {"ops.GreaterEqual", binary<"GreaterEqual">},
      {"ops.Isfinite", real_unary<"IsFinite">},
      {"ops.Isinf", real_unary<"IsInf">},
      {"ops.Isnan", real_unary<"IsNan">},
      {"ops.Less", binary<"Less">},
      {"ops.LessEqual", binary<"LessEqual">},
      {"ops.Log", real_unary<"Log">},
      {"ops.Log10", logarithm<10>},
      {"ops.Log1p", real_unary<"Log1p">},
      {"ops.Log2", logarithm<2>},
      {"ops.LogicalAnd", logical<"And">},
      {"ops.LogicalNot", logical<"Not">},
      {"ops.LogicalOr", logical<"Or">},
      {"ops.LogicalXor", logical<"Xor">},
      {"ops.Maximum", binary<"Maximum">},
      {"ops.Minimum", binary<"Minimum">},
      {"ops.Mod", binary<"FloorMod">},
      {"ops.Multiply", binary<"Mul">},
      {"ops.Negative", unary<"Neg">},
      {"ops.NotEqual", binary<"NotEqual">},
      {"ops.OnesLike", filled_like<1>},
      {"ops.Power", binary<"Pow">},
      {"ops.Reciprocal", real_unary<"Reciprocal">},
      {"ops.Round", round},
      {"ops.Rsqrt", real_unary<"Rsqrt">},
      {"ops.Sigmoid", real_unary<"Sigmoid">},
      {"ops.Sign", unary<"Sign">},
      {"ops.Sin", real_unary<"Sin">},
      {"ops.Sinh", real_unary<"Sinh">},
      {"ops.Sqrt", real_unary<"Sqrt">},
      {"ops.Square", unary<"Square">},
      {"ops.StopGradient", unary<"Identity">},
      {"ops.Subtract", binary<"Sub">},
      {"ops.Tan", real_unary<"Tan">},
      {"ops.Tanh", real_unary<"Tanh">},
      {"ops.TrueDivide", real_binary<"RealDiv">},
      {"ops.Where", where},
      {"ops.ZerosLike", filled_like<0>},
      {"tf.abs", unary<"Abs">},
      {"tf.add", binary<"AddV2">},
      {"tf.add_n", add_all},
      {"tf.atan", unary<"Atan">},
      {"tf.atan2", atan2},
      {"tf.bias_add", bias_add},
      {"tf.cast", cast},
      {"tf.ceil", unary<"Ceil">},
      {"tf.clip_by_value", clip},
      {"tf.convert_to_tensor", cast},
      {"tf.cos", unary<"Cos">},
      {"tf.divide_no_nan", real_binary<"DivNoNan">},
      {"tf.equal", binary<"Equal">},
      {"tf.erf", unary<"Erf">},
      {"tf.exp", unary<"Exp">},
      {"tf.floor", unary<"Floor">},
      {"tf.floor_div", binary<"FloorDiv">},
      {"tf.floormod", binary<"FloorMod">},
      {"tf.greater", binary<"Greater">},
      {"tf.greater_equal", binary<"GreaterEqual">},
      {"tf.identity", unary<"Identity">},
      {"tf.is_nan", unary<"IsNan">},
      {"tf.less", binary<"Less">},
      {"tf.less_equal", binary<"LessEqual">},
      {"tf.log", unary<"Log">},
      {"tf.log1p", unary<"Log1p">},
      {"tf.logical_and", logical<"And">},
      {"tf.logical_not", logical<"Not">},
      {"tf.logical_or", logical<"Or">},
      {"tf.maximum", binary<"Maximum">},
      {"tf.minimum", binary<"Minimum">},
      {"tf.multiply", binary<"Mul">},
      {"tf.negative", unary<"Neg">},
      {"tf.not_equal", binary<"NotEqual">},
      {"tf.ones_like", filled_like<1>},
      {"tf.pow", binary<"Pow">},
      {"tf.reciprocal", unary<"Reciprocal">},
      {"tf.round", round},
      {"tf.rsqrt", unary<"Rsqrt">},
      {"tf.sigmoid", unary<"Sigmoid">},
      {"tf.sign", unary<"Sign">},
      {"tf.sin", unary<"Sin">},
      {"tf.sqrt", unary<"Sqrt">},
      {"tf.square", unary<"Square">},
      {"tf.squared_difference", binary<"SquaredDifference">},
      {"tf.stop_gradient", unary<"Identity">},
      {"tf.subtract", binary<"Sub">},
      {"tf.tanh", unary<"Tanh">},
      {"tf.truediv", real_binary<"RealDiv">},
      {"tf.where", where},
      {"tf.zeros_like", filled_like<0>},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
