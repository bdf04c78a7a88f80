// Element-wise operators, activations and reductions.
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"
#include "formats/tflite/read/ops/call.hpp"

namespace netgraft::tflite {
namespace {

template <OpName op>
Outputs with_activation(Call& call) {
  require(call.input_scales(0).has_value() == call.input_scales(1).has_value(),
          "only one of its operands has a scale, so LiteRT can't run it either; quantise the model again");
  return call.clamped(call.tf(op.view(), call.reals()));
}

template <OpName op>
Outputs as_onnx(Call& call) {
  return call.c.op(op.view(), call.reals());
}

template <int lowest, int highest>
Outputs clip_to(Call& call) {
  return clipped(call.c, call.real(0), lowest, highest);
}

Outputs same_number(Call& call) { return call.real(0); }

Outputs dequantize(Call& call) { return call.c.cast(call.real(0), DType::Float32); }

Outputs cast(Context& c) {
  const Call call(c);
  // The kernel casts the codes themselves, which are gone.
  require(!call.is_dequantized() || (!call.input_scales(0) && !call.output_scales(0)),
          "it casts quantised integers, so it can't be dequantised");
  return Call(c).tf("Cast", {c.input(0)}, {{"DstT", call.output_type()}});
}

/// Between integers. ONNX had no way to the bits of a float before opset 26.
Outputs bitcast(Context& c) {
  const DType from = c.input(0)->dtype();
  const DType to = Call(c).output_type();
  if (from == to) return c.input(0);
  require(is_integer(from) && is_integer(to) && bit_width(from) == bit_width(to),
          "only integers of one width can be cast bit for bit");
  return c.cast(c.input(0), to);
}

Outputs gelu(Call& call) {
  return call.c.op("Gelu", {call.real(0)},
                   {{"approximate", std::string(call.c.flag("approximate") ? "tanh" : "none")}});
}

Outputs leaky_relu(Call& call) {
  return call.c.op("LeakyRelu", {call.real(0)}, {{"alpha", call.c.real_attr("alpha", 0)}});
}

Outputs prelu(Call& call) {
  Value* x = call.real(0);
  Value* slopes = call.real(1);
  // In ONNX only the slopes broadcast.
  if (slopes->rank() > x->rank() || broadcast(x->shape(), slopes->shape()) != x->shape())
    x = broadcast_together(call.c, {x, slopes})[0];
  return call.c.op("PRelu", {x, slopes});
}

Outputs softmax(Call& call) {
  Context& c = call.c;
  Value* y = c.op("Softmax", {times(c, call.real(0), c.real_attr("beta", 0))}, {{"axis", -1}});
  // ONNX Runtime's integer kernel gives 0 for a lone element. The minimum keeps that kernel from being chosen.
  const bool may_be_lone = !y->has_rank() || y->dim(-1).constant().value_or(1) == 1;
  if (!may_be_lone || !call.output_scales(0) || call.is_dequantized()) return y;
  return c.op("Min", {y, c.scalar_like(y, 1)});
}

/// The kernel divides in float64, so a quotient just below an integer isn't rounded up to it.
Outputs floor_quotient(Call& call) {
  if (!is_float(call.real(0)->dtype())) return as_tf<"FloorDiv">(call);
  return floored_quotient(call.c, call.real(0), call.real(1));
}

Outputs l2_normalization(Call& call) {
  Context& c = call.c;
  Value* x = call.real(0);
  return call.clamped(c.div(x, c.op("Max", {vector_norm(c, x, 2, {-1}, true), c.scalar_like(x, 1e-6)})));
}

Outputs local_response_normalization(Call& call) {
  Context& c = call.c;
  return call.tf("LRN", {call.real(0)},
                 {{"depth_radius", c.int_attr("radius", 0)},
                  {"bias", c.real_attr("bias", 0)},
                  {"alpha", c.real_attr("alpha", 0)},
                  {"beta", c.real_attr("beta", 0)}});
}

Outputs fake_quantize(Call& call) {
  Context& c = call.c;
  require(!c.flag("narrow_range"), "LiteRT has no kernel for narrow_range");
  return call.tf(
      "FakeQuantWithMinMaxArgs", {call.real(0)},
      {{"min", c.real_attr("min", 0)}, {"max", c.real_attr("max", 0)}, {"num_bits", c.int_attr("num_bits", 0)}});
}

/// Runtimes have an integer kernel for the mean of an image, as a pooling.
Outputs mean(Call& call) {
  Context& c = call.c;
  const auto axes = constant_ints(c.input(1));
  const bool has_codes =
      call.input_scales(0) && !call.is_dequantized() && c.input(0)->has_rank() && c.input(0)->rank() == 4;
  if (!has_codes || !axes || distinct_axes(*axes, c.input(0)) != Ints{1, 2}) return as_tf<"Mean", "keep_dims">(call);
  Value* y = c.op("GlobalAveragePool", {c.channels_first(call.real(0))});
  return c.flag("keep_dims") ? c.channels_last(y) : c.op("Flatten", {call.rounded(c, y, 0)});
}

template <OpName op>
Outputs arg_extreme(Call& call) {
  return call.tf(op.view(), {call.real(0), as_scalar(call.c, call.c.input(1))}, {{"output_type", call.output_type()}});
}

/// The runtime draws other numbers whatever the seed.
template <OpName op>
Outputs random(Call& call) {
  call.options({"seed", "seed2"});
  return call.tf(op.view(), call.reals(),
                 {{op.view() == "Multinomial" ? "output_dtype" : "dtype", call.output_type()}});
}

template <OpName op>
Outputs complex_part(Call& call) {
  return call.tf(op.view(), call.reals(), {{"Tout", call.output_type()}});
}

}  // namespace

Family arithmetic_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"ABS", on_reals<as_tf<"Abs">>},
      {"ADD", on_reals<with_activation<"AddV2">>},
      {"ADD_N", on_reals<as_tf<"AddN">>},
      {"ARG_MAX", on_reals<arg_extreme<"ArgMax">>},
      {"ARG_MIN", on_reals<arg_extreme<"ArgMin">>},
      {"ATAN2", on_reals<as_tf<"Atan2">>},
      {"BITCAST", bitcast},
      {"BITWISE_XOR", on_reals<as_tf<"BitwiseXor">>},
      {"BUCKETIZE", on_reals<as_tf<"Bucketize", "boundaries">>},
      {"CAST", cast},
      {"CEIL", on_reals<as_tf<"Ceil">>},
      {"COMPLEX_ABS", on_reals<complex_part<"ComplexAbs">>},
      {"COS", on_reals<as_tf<"Cos">>},
      {"CUMSUM", on_reals<as_tf<"Cumsum", "exclusive", "reverse">>},
      {"DENSIFY", moving<same_number>},
      {"DEQUANTIZE", on_reals<dequantize>},
      {"DIV", on_reals<with_activation<"Div">>},
      {"ELU", on_reals<as_tf<"Elu">>},
      {"EQUAL", on_reals<as_tf<"Equal">>},
      {"EXP", on_reals<as_tf<"Exp">>},
      {"FAKE_QUANT", on_reals<fake_quantize>},
      {"FLOOR", on_reals<as_tf<"Floor">>},
      {"FLOOR_DIV", on_reals<floor_quotient>},
      {"FLOOR_MOD", on_reals<as_tf<"FloorMod">>},
      {"GELU", on_reals<gelu>},
      {"GREATER", on_reals<as_tf<"Greater">>},
      {"GREATER_EQUAL", on_reals<as_tf<"GreaterEqual">>},
      {"HARD_SWISH", on_reals<as_onnx<"HardSwish">>},
      {"IMAG", on_reals<complex_part<"Imag">>},
      {"L2_NORMALIZATION", on_reals<l2_normalization>},
      {"LEAKY_RELU", on_reals<leaky_relu>},
      {"LESS", on_reals<as_tf<"Less">>},
      {"LESS_EQUAL", on_reals<as_tf<"LessEqual">>},
      {"LOCAL_RESPONSE_NORMALIZATION", on_reals<local_response_normalization>},
      {"LOG", on_reals<as_tf<"Log">>},
      {"LOGICAL_AND", on_reals<as_tf<"LogicalAnd">>},
      {"LOGICAL_NOT", on_reals<as_tf<"LogicalNot">>},
      {"LOGICAL_OR", on_reals<as_tf<"LogicalOr">>},
      {"LOGISTIC", on_reals<as_tf<"Sigmoid">>},
      {"LOG_SOFTMAX", on_reals<as_tf<"LogSoftmax">>},
      {"MAXIMUM", on_reals<as_tf<"Maximum">>},
      {"MEAN", on_reals<mean>},
      {"MINIMUM", on_reals<as_tf<"Minimum">>},
      {"MUL", on_reals<with_activation<"Mul">>},
      {"MULTINOMIAL", on_reals<random<"Multinomial">>},
      {"NEG", on_reals<as_tf<"Neg">>},
      {"NOT_EQUAL", on_reals<as_tf<"NotEqual">>},
      {"POW", on_reals<as_tf<"Pow">>},
      {"PRELU", on_reals<prelu>},
      {"QUANTIZE", on_reals<same_number>},
      {"RANDOM_STANDARD_NORMAL", on_reals<random<"RandomStandardNormal">>},
      {"RANDOM_UNIFORM", on_reals<random<"RandomUniform">>},
      {"REAL", on_reals<complex_part<"Real">>},
      {"REDUCE_ALL", on_reals<as_tf<"All", "keep_dims">>},
      {"REDUCE_ANY", on_reals<as_tf<"Any", "keep_dims">>},
      {"REDUCE_MAX", on_reals<as_tf<"Max", "keep_dims">>},
      {"REDUCE_MIN", on_reals<as_tf<"Min", "keep_dims">>},
      {"REDUCE_PROD", on_reals<as_tf<"Prod", "keep_dims">>},
      {"RELU", on_reals<as_tf<"Relu">>},
      {"RELU6", on_reals<clip_to<0, 6>>},
      {"RELU_0_TO_1", on_reals<clip_to<0, 1>>},
      {"RELU_N1_TO_1", on_reals<clip_to<-1, 1>>},
      {"RFFT2D", on_reals<as_tf<"RFFT2D">>},
      {"RIGHT_SHIFT", on_reals<as_tf<"RightShift">>},
      {"ROUND", on_reals<as_tf<"Round">>},
      {"RSQRT", on_reals<as_tf<"Rsqrt">>},
      {"SELECT", on_reals<as_tf<"Select">>},
      {"SELECT_V2", on_reals<as_tf<"SelectV2">>},
      {"SIGN", on_reals<as_tf<"Sign">>},
      {"SIN", on_reals<as_tf<"Sin">>},
      {"SOFTMAX", on_reals<softmax>},
      {"SQRT", on_reals<as_tf<"Sqrt">>},
      {"SQUARE", on_reals<as_tf<"Square">>},
      {"SQUARED_DIFFERENCE", on_reals<as_tf<"SquaredDifference">>},
      {"SUB", on_reals<with_activation<"Sub">>},
      {"SUM", on_reals<as_tf<"Sum", "keep_dims">>},
      {"TANH", on_reals<as_tf<"Tanh">>},
  });
  return kTranslators;
}

}  // namespace netgraft::tflite
