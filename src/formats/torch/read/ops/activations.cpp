#include <cmath>

#include "builder/rounding.hpp"
#include "formats/torch/read/ops/dropout.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

template <OpName op>
Result plain_activation(Call& c) {
  return c.op(op.view(), {c.self()});
}

Value* bounded(Builder& b, Value* x, double low, double high) {
  return b.cast(clipped(b, widened(b, x), low, high), x->dtype());
}

Result relu(Call& c) {
  Value* x = c.self();
  return is_float(x->dtype()) ? c.op("Relu", {x}) : widened_op(c, "Max", {x, c.scalar_like(x, 0)});
}

Result relu6(Call& c) { return bounded(c, c.self(), 0, 6); }
Result hard_tanh(Call& c) { return bounded(c, c.self(), c.real_arg("min_val"), c.real_arg("max_val")); }
Result hard_sigmoid(Call& c) { return c.op("HardSigmoid", {c.self()}, {{"alpha", 1.0 / 6}}); }
Result hard_shrink(Call& c) { return c.op("Shrink", {c.self()}, {{"lambd", c.real_arg("lambd")}}); }
Result soft_shrink(Call& c) {
  return c.op("Shrink", {c.self()}, {{"lambd", c.real_arg("lambd")}, {"bias", c.real_arg("lambd")}});
}
Result leaky_relu(Call& c) { return c.op("LeakyRelu", {c.self()}, {{"alpha", c.real_arg("negative_slope")}}); }
Result celu(Call& c) { return c.op("Celu", {c.self()}, {{"alpha", c.real_arg("alpha")}}); }
Result silu(Call& c) { return c.mul(c.self(), c.op("Sigmoid", {c.self()})); }
Result softplus(Call& c) { return softplus_of(c, c.self(), c.real_arg("beta"), c.real_arg("threshold")); }
Result log_sigmoid(Call& c) { return c.op("Neg", {c.op("Softplus", {c.op("Neg", {c.self()})})}); }

Result elu(Call& c) {
  Value* x = c.self();
  const double rate = c.real_arg("input_scale");
  if (rate != 1) x = c.op("Where", {compare(c, "Greater", x, 0), x, times(c, x, rate)});
  require(rate > 0, "its input_scale should be positive");
  return times(c, c.op("Elu", {x}, {{"alpha", c.real_arg("alpha")}}), c.real_arg("scale"));
}

Result gelu(Call& c) {
  const std::string form = c.text_arg("approximate");
  return c.op("Gelu", {c.self()}, form != "none" ? Attributes{{"approximate", form}} : Attributes());
}

Result random_relu(Call& c) {
  Value* x = c.self();
  const double lower = c.real_arg("lower");
  const double upper = c.real_arg("upper");
  if (!c.machine.trains(c.flag("training"))) return c.op("LeakyRelu", {x}, {{"alpha", (lower + upper) / 2}});
  Value* slopes = c.add(times(c, random_like(c, x), upper - lower), c.real(lower));
  return c.op("Where", {compare(c, "Greater", x, 0), x, c.mul(x, c.cast(slopes, x->dtype()))});
}

Result threshold(Call& c) {
  Value* x = c.self();
  Value* is_low = c.op("LessOrEqual", {widened(c, x), c.operand("threshold", widely_supported(x->dtype()))});
  return select(c, is_low, c.operand("value", x->dtype()), x);
}

Result prelu(Call& c) {
  Value* x = c.self();
  Value* slopes = flattened(c, c.tensor("weight"));
  return c.op("PRelu", {x, x->rank() == 0 ? as_scalar(c, slopes) : along_channels(c, slopes, x)});
}

Result gated(Call& c) {
  const Values halves = c.split_evenly(c.self(), c.axis("dim", c.self()), 2);
  return c.mul(halves[0], c.op("Sigmoid", {halves[1]}));
}

template <OpName op>
Result softmax(Call& c) {
  Value* x = c.cast(c.self(), c.dtype(c.flag("half_to_float") ? DType::Float32 : c.self()->dtype()));
  if (!x->has_rank()) return c.op(op.view(), {x}, {{"axis", c.int_arg("dim")}});
  const int64_t axis = c.axis("dim", x);
  return at_least_vector(c, x, [&](Value* vector) {
    return c.name() == "_safe_softmax" ? safe_softmax(c, vector, axis) : c.op(op.view(), {vector}, {{"axis", axis}});
  });
}

Result dropout(Call& c) {
  if (!c.machine.trains(c.flag("train") && c.real_arg("p") > 0)) return c.arg(0);
  const double rate = c.real_arg("p");
  Value* x = c.self();
  Value* is_dropped = dropout_mask(c, x, rate, c.name().starts_with("feature"));
  return c.name().contains("alpha") ? alpha_dropped_out(c, x, is_dropped, rate) : dropped_out(c, x, is_dropped, rate);
}

/// The second result says which elements stay.
Result native_dropout(Call& c) {
  Value* x = c.self();
  if (!c.machine.trains((!c.has("train") || c.flag("train")) && c.real_arg("p") > 0))
    return {x, c.fill(c.shape_of(x), c.scalar(DType::Bool, 1))};
  Value* is_dropped = dropout_mask(c, x, c.real_arg("p"));
  return {dropped_out(c, x, is_dropped, c.real_arg("p")), c.op("Not", {is_dropped})};
}

bool is_power_of_two(double number) { return std::exp2(std::round(std::log2(number))) == number; }

/// PyTorch multiplies by the inverse of the scale, in float32 at least, where QuantizeLinear divides.
Result fake_quantize(Call& c) {
  Value* x = c.cast(c.self(), promote(c.self()->dtype(), DType::Float32));
  const auto parameter = [&](std::string_view name) {
    Value* value = c.operand(name, DType::Float32);
    return c.has("axis") ? c.unsqueeze(value, axis_range(1, x->rank() - c.axis("axis", x))) : as_scalar(c, value);
  };
  Value* scale = parameter("scale");
  Value* zero = parameter("zero_point");
  const auto steps = [&] {
    Value* ordered = often_lies_on_half(x, scale) ? with_ordered_sums(c, x) : x;
    return c.mul(ordered, c.cast(c.op("Reciprocal", {scale}), x->dtype()));
  };
  const double low = c.real_arg("quant_min");
  const double high = c.real_arg("quant_max");
  const DType carrier = low == -128 && high == 127 ? DType::Int8
                        : low == 0 && high == 255  ? DType::UInt8
                                                   : DType::Undefined;
  const bool has_whole_zero = !c.arg("zero_point").is(Kind::Tensor) || !is_float(c.tensor("zero_point")->dtype());
  if (carrier != DType::Undefined && has_whole_zero && c.self()->dtype() == DType::Float32) {
    const bool has_exact_inverse = scale->constant && std::ranges::all_of(scale->constant->reals(), is_power_of_two);
    if (!has_exact_inverse && often_lies_on_half(x, scale)) x = c.mul(c.op("Round", {steps()}), scale);
    const Attributes axis = c.has("axis") ? Attributes{{"axis", c.axis("axis", x)}} : Attributes();
    scale = c.has("axis") ? flattened(c, scale) : scale;
    zero = c.cast(c.has("axis") ? flattened(c, zero) : zero, carrier);
    return c.op("DequantizeLinear", {c.op("QuantizeLinear", {x, scale, zero}, axis), scale, zero}, axis);
  }
  Value* level = has_whole_zero ? c.add(c.cast(c.op("Round", {steps()}), DType::Float32), zero)
                                : c.cast(c.op("Round", {c.add(steps(), c.cast(zero, x->dtype()))}), DType::Float32);
  return c.cast(c.mul(c.sub(clipped(c, level, low, high), zero), scale), c.self()->dtype());
}

}  // namespace

Family activation_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"relu", "self", relu},
      {"relu6", "self", relu6},
      {"celu", "self, alpha=1.0", celu},
      {"elu", "self, alpha=1, scale=1, input_scale=1", elu},
      {"gelu", "self, approximate=none", gelu},
      {"glu", "self, dim=-1", gated},
      {"hardshrink", "self, lambd=0.5", hard_shrink},
      {"hardsigmoid", "self", hard_sigmoid},
      {"hardswish", "self", plain_activation<"HardSwish">},
      {"hardtanh", "self, min_val=-1, max_val=1", hard_tanh},
      {"leaky_relu", "self, negative_slope=0.01", leaky_relu},
      {"log_sigmoid", "self", log_sigmoid},
      {"mish", "self", plain_activation<"Mish">},
      {"prelu", "self, weight", prelu},
      {"rrelu", "self, lower=0.125, upper=0.3333333333333333, training=False, ~generator=None", random_relu},
      {"selu", "self", plain_activation<"Selu">},
      {"silu", "self", silu},
      {"softplus", "self, beta=1, threshold=20", softplus},
      {"softshrink", "self, lambd=0.5", soft_shrink},
      {"threshold", "self, threshold, value", threshold},
      {"softmax special_softmax _safe_softmax", "self, dim, dtype=None", softmax<"Softmax">},
      {"log_softmax special_log_softmax", "self, dim, dtype=None", softmax<"LogSoftmax">},
      {"_softmax", "self, dim, half_to_float", softmax<"Softmax">},
      {"_log_softmax", "self, dim, half_to_float", softmax<"LogSoftmax">},
      {"dropout feature_dropout alpha_dropout feature_alpha_dropout", "input, ~p, train", dropout},
      {"dropout feature_dropout alpha_dropout feature_alpha_dropout", "self, ~p, train", dropout},
      {"native_dropout", "input, ~p, train", native_dropout},
      {"fake_quantize_per_tensor_affine", "self, scale, zero_point, quant_min, quant_max", fake_quantize},
      {"fake_quantize_per_channel_affine", "self, scale, zero_point, axis, quant_min, quant_max", fake_quantize},
  });
  return kOperators;
}

}  // namespace netgraft::torch
