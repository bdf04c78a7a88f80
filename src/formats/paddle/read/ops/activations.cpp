#include "builder/arithmetic.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

Outputs relu6(Context& c) { return clipped(c, c.input(0), 0, c.real_attr("threshold", 6)); }
Outputs hard_tanh(Context& c) { return clipped(c, c.input(0), c.real_attr("t_min", 0), c.real_attr("t_max", 24)); }
Outputs elu(Context& c) { return c.op("Elu", {c.input(0)}, {{"alpha", c.real_attr("alpha", 1)}}); }
Outputs celu(Context& c) { return c.op("Celu", {c.input(0)}, {{"alpha", c.real_attr("alpha", 1)}}); }
Outputs log_sigmoid(Context& c) { return c.op("Neg", {c.op("Softplus", {c.op("Neg", {c.input(0)})})}); }
Outputs tanh_shrink(Context& c) { return c.sub(c.input(0), c.op("Tanh", {c.input(0)})); }
Outputs hard_shrink(Context& c) { return c.op("Shrink", {c.input(0)}, {{"lambd", c.real_attr("threshold", 0.5)}}); }

Outputs soft_shrink(Context& c) {
  const double threshold = c.real_attr(either_name(c, "threshold", "lambda"), 0.5);
  return c.op("Shrink", {c.input(0)}, {{"lambd", threshold}, {"bias", threshold}});
}

Outputs leaky_relu(Context& c) {
  return c.op("LeakyRelu", {c.input(0)}, {{"alpha", c.real_attr(either_name(c, "negative_slope", "alpha"), 0.02)}});
}

Outputs selu(Context& c) {
  return c.op(
      "Selu", {c.input(0)},
      {{"alpha", c.real_attr("alpha", 1.6732632423543772)}, {"gamma", c.real_attr("scale", 1.0507009873554805)}});
}

Outputs gelu(Context& c) {
  return c.op("Gelu", {c.input(0)},
              c.flag("approximate") ? Attributes{{"approximate", std::string("tanh")}} : Attributes());
}

Outputs hard_sigmoid(Context& c) {
  return c.op("HardSigmoid", {c.input(0)},
              {{"alpha", c.real_attr("slope", 0.2)}, {"beta", c.real_attr("offset", 0.5)}});
}

Outputs hard_swish(Context& c) {
  Value* x = c.input(0);
  const double threshold = c.real_attr("threshold", 6);
  const double scale = c.real_attr("scale", 6);
  const double offset = c.real_attr("offset", 3);
  if (threshold == 6 && scale == 6 && offset == 3) return c.op("HardSwish", {x});
  return times(c, c.mul(x, clipped(c, c.add(x, c.scalar_like(x, offset)), 0, threshold)), 1 / scale);
}

Outputs swish(Context& c) { return c.mul(c.input(0), c.op("Sigmoid", {times(c, c.input(0), c.real_attr("beta", 1))})); }

Outputs swiglu(Context& c) {
  const Values halves = c.optional_input(1) != nullptr ? c.inputs() : c.split_evenly(c.input(0), -1, 2);
  return c.mul(c.mul(halves[0], c.op("Sigmoid", {halves[0]})), halves[1]);
}

Outputs softplus(Context& c) {
  const double beta = c.real_attr("beta", 1);
  return softplus_of(c, c.input(0), beta, c.real_attr("threshold", 20));
}

Outputs mish(Context& c) {
  Value* x = c.input(0);
  const double threshold = c.real_attr(either_name(c, "lambda", "threshold"), 20);
  return threshold >= 20 ? c.op("Mish", {x}) : c.mul(x, c.op("Tanh", {softplus_of(c, x, 1, threshold)}));
}

Outputs scaled_tanh(Context& c) {
  Value* inner = c.op("Tanh", {times(c, c.input(0), c.real_attr("scale_a", 0.67))});
  return times(c, inner, c.real_attr("scale_b", 1.7159));
}

Outputs thresholded_relu(Context& c) {
  Value* x = c.input(0);
  const double threshold = c.real_attr("threshold", 1);
  const double value = c.real_attr("value", 0);
  if (value == 0 && c.target_opset() >= 10) return c.op("ThresholdedRelu", {x}, {{"alpha", threshold}});
  return c.where(c.op("Greater", {x, c.scalar_like(x, threshold)}), x, c.scalar_like(x, value));
}

Outputs prelu(Context& c) {
  Value* x = c.input(0);
  Value* slope = c.input(1);
  const std::string mode = c.choice_attr("mode", {"all", "channel", "element"});
  const bool channels_last = is_channels_last(c);
  if (mode == "element") return c.op("PRelu", {x, c.reshape(slope, c.sizes_of(x, axis_range(1, x->rank())))});
  Ints shape(mode == "all" || channels_last || x->rank() < 2 ? 1 : x->rank() - 1, 1);
  shape[0] = -1;
  if (x->has_rank() && x->rank() == 0) shape.clear();
  return c.op("PRelu", {x, c.reshape(slope, shape)});
}

template <OpName op>
Outputs softmax(Context& c) {
  c.ignore("data_format");  // A hint for oneDNN. The axis counts the same whatever it says.
  Value* x = c.input(0);
  const int64_t axis = c.int_attr("axis", -1);
  if (!x->has_rank()) return c.op(op.view(), {x}, {{"axis", axis}});
  if (x->rank() == 0) return as_scalar(c, c.op(op.view(), {c.unsqueeze(x, {0})}, {{"axis", 0}}));
  return c.op(op.view(), {x}, {{"axis", normalize_axis(axis, x->rank())}});
}

Outputs maxout(Context& c) {
  Value* x = c.input(0);
  const int64_t axis = normalize_axis(c.int_attr("axis", 1), x->rank());
  const int64_t groups = c.int_attr("groups");
  require(groups > 0, "its number of groups should be positive");
  return c.reduce("ReduceMax", split_axis(c, x, axis, -1, groups), {axis + 1}, false);
}

}  // namespace

Family activation_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"celu", "celu", celu},
      {"elu", "elu", elu},
      {"gelu", "gelu", gelu},
      {"hardshrink", "hard_shrink", hard_shrink},
      {"hardsigmoid", "hard_sigmoid", hard_sigmoid},
      {"hardswish", "hard_swish", hard_swish},
      {"hardtanh", "brelu", hard_tanh},
      {"leaky_relu", "leaky_relu", leaky_relu},
      {"log_softmax", "log_softmax", softmax<"LogSoftmax">},
      {"logsigmoid", "logsigmoid", log_sigmoid},
      {"maxout", "maxout", maxout},
      {"mish", "mish", mish},
      {"prelu", "prelu", prelu, "X Alpha"},
      {"relu", "relu", direct<"Relu">},
      {"relu6", "relu6", relu6},
      {"selu", "selu", selu},
      {"sigmoid", "sigmoid", direct<"Sigmoid">},
      {"silu swish", "silu swish", swish},
      {"softmax", "softmax", softmax<"Softmax">},
      {"softplus", "softplus", softplus},
      {"softshrink", "softshrink", soft_shrink},
      {"softsign", "softsign", direct<"Softsign">},
      {"stanh", "stanh", scaled_tanh},
      {"swiglu", "", swiglu},
      {"tanh", "tanh", direct<"Tanh">},
      {"tanh_shrink", "tanh_shrink", tanh_shrink},
      {"thresholded_relu", "thresholded_relu", thresholded_relu},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
