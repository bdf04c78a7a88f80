// Operators of quantised models that take no packed weights: eager mode's, PT2E's and torchao's.
#include <cmath>

#include "formats/torch/read/ops/families.hpp"
#include "formats/torch/read/quantized.hpp"
#include "formats/torch/read/storage.hpp"

namespace netgraft::torch {
namespace {

DType integer_type_of(Call& c, const Datum& quantized) { return c.tensor(Quantized::of(quantized).integers)->dtype(); }
Datum as_floats(Call& c, const Datum& quantized) { return c.machine.tensor(dequantize(c.machine, quantized)); }

Result quantize_tensor(Call& c) {
  const Quantized like{{}, c.arg(1), c.arg(2), c.arg("axis")};
  return quantize(c.machine, c.self(), like, quantized_dtype(c.int_arg("dtype")));
}

Result dequantize_tensor(Call& c) { return dequantize(c.machine, c.arg(0)); }
Result integers_of_tensor(Call& c) { return c.tensor(Quantized::of(c.arg(0)).integers); }

Result parameter_of_tensor(Call& c) {
  const Quantized x = Quantized::of(c.arg(0));
  const Datum& parameter = c.name() == "q_scale" ? x.scale : x.zero_point;
  return parameter.is_number() ? parameter : c.machine.call("aten::item", {parameter});
}

/// Applies the ReLU that the operator's name may end in, and the result's scale and zero point.
Result requantized(Call& c, Datum y, const Datum& operand) {
  if (c.name().ends_with("_relu") && c.name() != "leaky_relu") y = c.machine.call("aten::relu", {y});
  Quantized like = Quantized::of(operand);
  if (c.has("output_scale")) like = {{}, c.arg("output_scale"), c.arg("output_zero_point")};
  return quantize(c.machine, c.tensor(y), like, integer_type_of(c, operand));
}

/// The operator `op` of aten, on the first `count` arguments.
template <OpName op, size_t count>
Result in_floats(Call& c) {
  Data arguments;
  for (size_t i = 0; i < count; ++i)
    arguments.push_back(c.arg(i).is(Kind::Quantized) ? as_floats(c, c.arg(i)) : c.arg(i));
  return requantized(c, c.machine.call(op.view(), arguments), c.arg(0));
}

Result quantized_cat(Call& c) {
  Data parts;
  for (const Datum& part : c.arg(0).items()) parts.push_back(as_floats(c, part));
  return requantized(c, c.machine.call("aten::cat", {c.heap().list(parts), c.arg("dim")}), c.arg(0).items().at(0));
}

Result quantized_batch_norm(Call& c) {
  const Data arguments{as_floats(c, c.arg(0)), c.arg("weight"), c.arg("bias"), c.arg("mean"),   c.arg("var"),
                       Datum::of(false),       Datum::of(0.0),  c.arg("eps"),  Datum::of(false)};
  return requantized(c, c.machine.call("aten::batch_norm", arguments), c.arg(0));
}

Result quantized_relu6(Call& c) {
  const Datum y = in_floats<"aten::relu6", 1>(c).datum;
  if (!c.flag("inplace")) return y;
  c.machine.write(Quantized::of(c.arg(0)).integers, c.tensor(Quantized::of(y).integers));
  return c.arg(0);
}

Result quantized_dropout(Call& c) {
  require(!c.machine.trains(c.flag("training")), "it is in training mode");
  return c.arg(0);
}

/// These choose a scale and a zero point that hold every result.
Result with_number(Call& c) {
  const Quantized x = Quantized::of(c.arg(0));
  const DType dtype = integer_type_of(c, c.arg(0));
  const double lowest = dtype == DType::Int8 ? INT8_MIN : 0;
  const double highest = lowest + UINT8_MAX;
  const double number = c.real_arg("b");
  double scale = x.scale.known_real();
  double zero = x.zero_point.known_real();
  Value* y = dequantize(c.machine, c.arg(0));
  if (c.name().starts_with("mul")) {
    y = times(c, y, number);
    zero = number == 0 ? 0 : number > 0 ? zero : highest - (zero - lowest);
    scale = number == 0 ? 1 : scale * std::abs(number);
  } else {
    const double steps = std::nearbyint(number / scale);
    y = c.add(y, c.real(steps * scale));
    zero -= steps;
    scale *= std::max({highest - zero, zero - lowest, highest - lowest}) / (highest - lowest);
    zero = std::clamp(zero, lowest, highest);
  }
  return quantize(c.machine, y, {{}, Datum::of(scale), Datum::of(zero)}, dtype);
}

Quantized decomposed_parameters(Call& c) {
  const bool has_zero = !c.arg(2).is(Kind::None);
  return {c.arg(0), c.arg(1), has_zero ? c.arg(2) : c.machine.call("aten::zeros_like", {c.arg(1)}), c.arg("axis")};
}

Result quantize_decomposed(Call& c) {
  const DType dtype = c.dtype(DType::UInt8);
  Value* y = c.tensor(Quantized::of(quantize(c.machine, c.self(), decomposed_parameters(c), dtype)).integers);
  const int64_t lowest = c.int_arg("quant_min");
  const int64_t highest = c.int_arg("quant_max");
  if (highest - lowest >= UINT8_MAX) return y;
  return c.clip(y, c.scalar(dtype, static_cast<double>(lowest)), c.scalar(dtype, static_cast<double>(highest)));
}

Result dequantize_decomposed(Call& c) {
  Value* y = dequantize(c.machine, decomposed_parameters(c).datum(c.heap()));
  return c.has("out_dtype") ? c.cast(y, dtype_from_code(c.int_arg("out_dtype"))) : y;
}

Result choose_parameters(Call& c) {
  Value* x = flattened(c, c.self());
  const double lowest = c.real_arg("quant_min");
  const double highest = c.real_arg("quant_max");
  Value* least = c.op("Min", {c.reduce("ReduceMin", x, {0}, true), c.scalar_like(x, 0)});
  Value* most = c.op("Max", {c.reduce("ReduceMax", x, {0}, true), c.scalar_like(x, 0)});
  Value* scale =
      c.op("Max", {c.div(c.sub(most, least), c.scalar_like(x, highest - lowest)), c.scalar_like(x, c.real_arg("eps"))});
  Value* zero = clipped(c, c.sub(c.scalar_like(x, lowest), c.op("Round", {c.div(least, scale)})), lowest, highest);
  return {c.cast(scale, DType::Float64), c.cast(zero, DType::Int64)};
}

/// Quantisation-aware training's observer and rounding in one. Its last call has left the scale that it would choose.
Result observe_and_round(Call& c) {
  if (c.flag("observer_on")) {
    require(!c.machine.keeps_training, "its observer is on, so every call changes the range that it quantises to");
    c.machine.has_left_training = true;
  }
  if (!c.flag("fake_quant_on")) return c.machine.call("aten::clone", {c.arg(0)});
  const auto scale = c.tensor("scale")->known_content();
  require(scale && scale->uniform_value() != 1, "it has no scale yet; call the module once before saving it");
  if (c.self()->constant && c.int_arg("quant_min") == INT8_MIN && c.int_arg("quant_max") == INT8_MAX) {
    const Datum axis = c.flag("per_row_fake_quant") ? c.arg("ch_axis") : Datum::none();
    return dequantize(c.machine,
                      quantize(c.machine, c.self(), {{}, c.arg("scale"), c.arg("zero_point"), axis}, DType::Int8));
  }
  if (c.flag("per_row_fake_quant")) {
    return c.machine.call(
        "aten::fake_quantize_per_channel_affine",
        {c.arg(0), c.arg("scale"), c.arg("zero_point"), c.arg("ch_axis"), c.arg("quant_min"), c.arg("quant_max")});
  }
  // A narrower range is a clip before the type's own, which keeps the pair of operators that runtimes fuse.
  const double lowest = c.real_arg("quant_min");
  const double highest = c.real_arg("quant_max");
  const int64_t first = lowest < 0 ? INT8_MIN : 0;
  require(lowest >= INT8_MIN && highest <= static_cast<double>(first + UINT8_MAX), "only 8 bits are supported");
  Value* x = c.self();
  if (highest - lowest < UINT8_MAX) {
    const double step = c.real_arg("scale");
    x = clipped(c, x, (lowest - c.real_arg("zero_point")) * step, (highest - c.real_arg("zero_point")) * step);
  }
  return c.machine.call(
      "aten::fake_quantize_per_tensor_affine",
      {c.machine.tensor(x), c.arg("scale"), c.arg("zero_point"), Datum::of(first), Datum::of(first + UINT8_MAX)});
}

Result inner_tensor(Call& c) {
  const Datum* inner = c.arg(0).is(Kind::Dict) ? c.arg(0).find(c.text_arg("attr")) : nullptr;
  require(inner != nullptr, "its tensor has no part '{}'", c.text_arg("attr"));
  c.machine.has_integer_weights = true;
  return *inner;
}

}  // namespace

Family quantized_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"quantize_per_tensor", "self, scale, zero_point, dtype", quantize_tensor},
      {"quantize_per_channel", "self, scales, zero_points, axis, dtype", quantize_tensor},
      {"dequantize", "self:Q", dequantize_tensor},
      {"int_repr", "self:Q", integers_of_tensor},
      {"q_scale q_zero_point", "self:Q", parameter_of_tensor},
      {"quantized::add quantized::add_relu", "qa:Q, qb:Q, output_scale, output_zero_point", in_floats<"aten::add", 2>},
      {"quantized::mul", "qa:Q, qb:Q, output_scale, output_zero_point", in_floats<"aten::mul", 2>},
      {"quantized::matmul", "qa:Q, qb:Q, output_scale, output_zero_point", in_floats<"aten::matmul", 2>},
      {"quantized::add quantized::add_scalar quantized::mul quantized::mul_scalar", "qa:Q, b:n", with_number},
      {"quantized::cat", "qx:L, dim, output_scale, output_zero_point", quantized_cat},
      {"quantized::hardswish", "input:Q, output_scale, output_zero_point", in_floats<"aten::hardswish", 1>},
      {"quantized::sigmoid", "qx:Q, output_scale, output_zero_point", in_floats<"aten::sigmoid", 1>},
      {"quantized::softmax", "qx:Q, dim, output_scale, output_zero_point", in_floats<"aten::softmax", 2>},
      {"quantized::relu6", "qx:Q, inplace=False", quantized_relu6},
      {"quantized::leaky_relu", "qx:Q, negative_slope, ~inplace, output_scale, output_zero_point",
       in_floats<"aten::leaky_relu", 2>},
      {"quantized::layer_norm", "input:Q, normalized_shape, weight, bias, eps, output_scale, output_zero_point",
       in_floats<"aten::layer_norm", 5>},
      {"quantized::group_norm", "input:Q, num_groups, weight, bias, eps, output_scale, output_zero_point",
       in_floats<"aten::group_norm", 5>},
      {"quantized::batch_norm2d quantized::batch_norm2d_relu",
       "qx:Q, weight, bias, mean, var, eps, output_scale, output_zero_point", quantized_batch_norm},
      {"quantized::dropout", "self:Q, ~output_scale, ~output_zero_point, ~p=0.5, training=False", quantized_dropout},
      {"quantized_decomposed::quantize_per_tensor", "input, scale, zero_point, quant_min, quant_max, dtype",
       quantize_decomposed},
      {"quantized_decomposed::quantize_per_channel", "input, scales, zero_points, axis, quant_min, quant_max, dtype",
       quantize_decomposed},
      {"quantized_decomposed::dequantize_per_tensor",
       "input, scale, zero_point, ~quant_min, ~quant_max, ~dtype, out_dtype=None", dequantize_decomposed},
      {"quantized_decomposed::dequantize_per_channel",
       "input, scales, zero_points, axis, ~quant_min, ~quant_max, ~dtype, out_dtype=None", dequantize_decomposed},
      {"quantized_decomposed::choose_qparams", "input, quant_min, quant_max, eps, ~dtype", choose_parameters},
      {"fused_moving_avg_obs_fake_quant",
       "self, observer_on, fake_quant_on, ~running_min, ~running_max, ~scale, ~zero_point, ~averaging_const, "
       "~quant_min, "
       "~quant_max, ~ch_axis, ~per_row_fake_quant=False, ~symmetric_quant=False",
       observe_and_round},
      {"export::access_subclass_inner_tensor", "src_subclass_tensor, attr", inner_tensor},
  });
  return kOperators;
}

}  // namespace netgraft::torch
