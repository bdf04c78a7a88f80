// Activations: by name inside a layer, as layers, and as operators.
#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/keras.hpp"
#include "formats/keras/read/ops/families.hpp"
#include "formats/keras/read/ops/quantizers.hpp"

namespace netgraft::keras {
namespace {

/// An activation's operand, with the options whose names start with `prefix`.
struct Site {
  Context& c;
  Value* x;
  std::string prefix;

  double option(const char* name, std::optional<double> fallback) const { return number(c, prefix + name, fallback); }
  Value* real(double value) const { return c.scalar_like(x, value); }
  Ints axes() const { return distinct_axes(is_given(c, prefix + "axis") ? integers(c, prefix + "axis") : Ints{-1}, x); }
  Value* above(double limit) const { return compare(c, "Greater", x, limit); }
};

using Function = Value* (*)(const Site&);

Value* linear(const Site& s) { return s.x; }

/// TensorFlow's translators know which types runtimes lack.
template <OpName op>
Value* plain(const Site& s) {
  return tf_op(s.c, op.view(), {s.x});
}

Value* leaky(Context& c, Value* x, double slope) { return tf_op(c, "LeakyRelu", {x}, {{"alpha", slope}}); }

Value* leaky_relu(const Site& s) {
  return leaky(s.c, s.x, s.option(s.c.has_attr(s.prefix + "alpha") ? "alpha" : "negative_slope", 0.2));
}

Value* general_relu(const Site& s) {
  Context& c = s.c;
  const double slope = s.option("negative_slope", 0);
  const double threshold = s.option("threshold", 0);
  const bool is_capped = c.has_attr(s.prefix + "max_value");
  if (threshold == 0 && !is_capped) return slope == 0 ? plain<"Relu">(s) : leaky(c, s.x, slope);
  Value* y = threshold == 0 ? s.x : c.where(s.above(threshold), s.x, s.real(0));
  if (is_capped) y = clipped(c, y, 0, s.option("max_value", {}));
  return slope == 0 ? y : c.sub(y, times(c, c.op("Relu", {c.sub(s.real(threshold), s.x)}), slope));
}

Value* elu(const Site& s) {
  const double alpha = s.option("alpha", 1);
  return alpha == 1 ? plain<"Elu">(s) : s.c.op("Elu", {s.x}, {{"alpha", alpha}});
}

Value* celu(const Site& s) {
  const double alpha = s.option("alpha", 1);
  Value* below = exp_minus_one(s.c, s.c.div(s.c.op("Min", {s.x, s.real(0)}), s.real(alpha)));
  return s.c.add(s.c.op("Relu", {s.x}), times(s.c, below, alpha));
}

Value* gelu(const Site& s) {
  return s.c.op("Gelu", {s.x}, {{"approximate", std::string(s.option("approximate", 0) != 0 ? "tanh" : "none")}});
}

Value* silu(const Site& s) { return s.c.mul(s.x, s.c.op("Sigmoid", {times(s.c, s.x, s.option("beta", 1))})); }
Value* hard_sigmoid(const Site& s) { return s.c.op("HardSigmoid", {s.x}, {{"alpha", hard_sigmoid_slope(s.c)}}); }
Value* hard_silu(const Site& s) { return s.c.op("HardSwish", {s.x}); }
Value* hard_tanh(const Site& s) { return clipped(s.c, s.x, -1, 1); }
Value* mish(const Site& s) { return s.c.op("Mish", {s.x}); }
Value* log_sigmoid(const Site& s) { return s.c.op("Neg", {tf_op(s.c, "Softplus", {s.c.op("Neg", {s.x})})}); }
Value* tanh_shrink(const Site& s) { return s.c.sub(s.x, s.c.op("Tanh", {s.x})); }
Value* sparse_sigmoid(const Site& s) { return s.c.op("HardSigmoid", {s.x}, {{"alpha", 0.5}}); }
Value* softmax(const Site& s) { return softmax_over(s.c, s.x, s.axes()); }
Value* thresholded_relu(const Site& s) { return s.c.where(s.above(s.option("theta", {})), s.x, s.real(0)); }

Value* threshold(const Site& s) {
  return s.c.where(s.above(s.option("threshold", {})), s.x, s.real(s.option("default_value", {})));
}

template <bool is_soft>
Value* shrink(const Site& s) {
  const double limit = s.option("threshold", 0.5);
  Value* kept = is_soft ? s.c.sub(s.x, times(s.c, s.c.op("Sign", {s.x}), limit)) : s.x;
  return s.c.where(compare(s.c, "Greater", s.c.op("Abs", {s.x}), limit), kept, s.real(0));
}

Value* squareplus(const Site& s) {
  Value* root = s.c.op("Sqrt", {s.c.add(s.c.mul(s.x, s.x), s.real(s.option("b", 4)))});
  return times(s.c, s.c.add(s.x, root), 0.5);
}

Value* sparse_plus(const Site& s) {
  Value* shifted = s.c.op("Relu", {s.c.add(s.x, s.real(1))});
  return s.c.where(s.above(1), s.x, times(s.c, s.c.mul(shifted, shifted), 0.25));
}

int64_t only_axis(const Site& s) {
  const Ints axes = s.axes();
  require(axes.size() == 1, "it takes one axis");
  return axes[0];
}

Value* log_softmax(const Site& s) { return s.c.op("LogSoftmax", {s.x}, {{"axis", only_axis(s)}}); }

Value* glu(const Site& s) {
  const Values halves = s.c.split_evenly(s.x, only_axis(s), 2);
  return s.c.mul(halves[0], s.c.op("Sigmoid", {halves[1]}));
}

struct Activation {
  std::string_view name;
  Function apply;
};

/// Functions, and then the layers that may stand in for one.
constexpr auto kActivations = std::to_array<Activation>({
    {"celu", celu},
    {"elu", elu},
    {"exponential", plain<"Exp">},
    {"gelu", gelu},
    {"glu", glu},
    {"hard_shrink", shrink<false>},
    {"hard_sigmoid", hard_sigmoid},
    {"hard_silu", hard_silu},
    {"hard_swish", hard_silu},
    {"hard_tanh", hard_tanh},
    {"leaky_relu", leaky_relu},
    {"linear", linear},
    {"log_sigmoid", log_sigmoid},
    {"log_softmax", log_softmax},
    {"log_softmax_v2", log_softmax},
    {"mish", mish},
    {"relu", plain<"Relu">},
    {"relu6", plain<"Relu6">},
    {"selu", plain<"Selu">},
    {"sigmoid", plain<"Sigmoid">},
    {"silu", silu},
    {"soft_shrink", shrink<true>},
    {"softmax", softmax},
    {"softmax_v2", softmax},
    {"softplus", plain<"Softplus">},
    {"softsign", plain<"Softsign">},
    {"sparse_plus", sparse_plus},
    {"sparse_sigmoid", sparse_sigmoid},
    {"squareplus", squareplus},
    {"swish", silu},
    {"tanh", plain<"Tanh">},
    {"tanh_shrink", tanh_shrink},
    {"ELU", elu},
    {"LeakyReLU", leaky_relu},
    {"ReLU", general_relu},
    {"Softmax", softmax},
    {"ThresholdedReLU", thresholded_relu},
});

template <Function function>
Outputs as_layer(Context& c) {
  return function({c, input(c)});
}

template <Function function>
Outputs as_operator(Context& c) {
  return function({c, first(c)});
}

Outputs activation(Context& c) {
  require(c.has_attr("activation"), "it names no activation");
  return activated(c, input(c));
}

Outputs softmax_layer(Context& c) {
  Value* x = input(c);
  Value* mask = operand(c, "mask");
  if (mask != nullptr && mask->dtype() != DType::Bool && is_keras_3(c)) {
    mask = compare(c, "Greater", c.cast(mask, DType::Float32), 0.5);
  }
  return masked_softmax(c, x, mask, Site{c, x}.axes());
}

/// Keras's softmax over no particular axis is over all of them, and TensorFlow's over the last.
template <Function function>
Outputs softmax_operator(Context& c) {
  require(is_tensorflow(c) || is_given(c, "axis"), "axis=None is not supported");
  return as_operator<function>(c);
}

Outputs parametric_relu(Context& c) {
  Value* x = real_input(c);
  require(x->rank() > 0, "its input is a scalar");
  Shape shape(x->shape().begin() + 1, x->shape().end());
  for (const int64_t axis : c.ints_attr("shared_axes", {})) shape[normalize_axis(axis - 1, x->rank() - 1)] = 1;
  Weights weights(c);
  Value* slopes = weights.next(shape, x->dtype());
  weights.finish();
  return c.op("PRelu", {x, slopes});
}

}  // namespace

Family activation_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Activation", activation},
      {"ELU", as_layer<elu>},
      {"LeakyReLU", as_layer<leaky_relu>},
      {"PReLU", parametric_relu},
      {"ReLU", as_layer<general_relu>},
      {"Softmax", softmax_layer},
      {"ThresholdedReLU", as_layer<thresholded_relu>},
      {"ops.Celu", as_operator<celu>},
      {"ops.Elu", as_operator<elu>},
      {"ops.Gelu", as_operator<gelu>},
      {"ops.Glu", as_operator<glu>},
      {"ops.HardShrink", as_operator<shrink<false>>},
      {"ops.HardSigmoid", as_operator<hard_sigmoid>},
      {"ops.HardSilu", as_operator<hard_silu>},
      {"ops.HardTanh", as_operator<hard_tanh>},
      {"ops.LeakyRelu", as_operator<leaky_relu>},
      {"ops.LogSigmoid", as_operator<log_sigmoid>},
      {"ops.LogSoftmax", softmax_operator<log_softmax>},
      {"ops.ReLU", as_operator<general_relu>},
      {"ops.Relu", as_operator<plain<"Relu">>},
      {"ops.Relu6", as_operator<plain<"Relu6">>},
      {"ops.Selu", as_operator<plain<"Selu">>},
      {"ops.Silu", as_operator<silu>},
      {"ops.SoftShrink", as_operator<shrink<true>>},
      {"ops.Softmax", softmax_operator<softmax>},
      {"ops.Softplus", as_operator<plain<"Softplus">>},
      {"ops.Softsign", as_operator<plain<"Softsign">>},
      {"ops.SparsePlus", as_operator<sparse_plus>},
      {"ops.SparseSigmoid", as_operator<sparse_sigmoid>},
      {"ops.Squareplus", as_operator<squareplus>},
      {"ops.TanhShrink", as_operator<tanh_shrink>},
      {"ops.Threshold", as_operator<threshold>},
      {"tf.elu", as_operator<elu>},
      {"tf.gelu", as_operator<gelu>},
      {"tf.leaky_relu", as_operator<leaky_relu>},
      {"tf.log_sigmoid", as_operator<log_sigmoid>},
      {"tf.log_softmax", softmax_operator<log_softmax>},
      {"tf.relu", as_operator<plain<"Relu">>},
      {"tf.relu6", as_operator<plain<"Relu6">>},
      {"tf.selu", as_operator<plain<"Selu">>},
      {"tf.silu", as_operator<silu>},
      {"tf.softmax", softmax_operator<softmax>},
      {"tf.softplus", as_operator<plain<"Softplus">>},
      {"tf.softsign", as_operator<plain<"Softsign">>},
  });
  return kTranslators;
}

Value* activated(Context& c, Value* x, const std::string& option) {
  if (names_quantizer(c, option)) return quantized(c, x, option);
  const std::string name = c.text_attr(option, "linear");
  // QKeras has a function of that name with another slope.
  require(name != "hard_sigmoid" || !c.source_op().starts_with('Q'), "QKeras's hard_sigmoid is not supported");
  const auto* found = std::ranges::find(kActivations, name, &Activation::name);
  require(found != kActivations.end(), "its {} '{}' is not supported; {}", option, name, kHowToExport);
  return found->apply({c, x, option + '.'});
}

double hard_sigmoid_slope(Context& c) { return is_keras_3(c) ? 1.0 / 6 : 0.2; }

Value* softmax_over(Builder& b, Value* x, const Ints& axes) {
  require(!axes.empty(), "its softmax has no axis");
  if (axes.size() == 1) return b.op("Softmax", {x}, {{"axis", axes[0]}});
  Value* powers = b.op("Exp", {b.sub(x, b.reduce("ReduceMax", x, axes, true))});
  return b.div(powers, b.reduce("ReduceSum", powers, axes, true));
}

/// The releases differ where a mask hides a whole row: Keras 2 spreads the weight, and Keras 3 gives zeros.
Value* masked_softmax(Context& c, Value* x, Value* mask, const Ints& axes) {
  if (mask == nullptr) return softmax_over(c, x, axes);
  const bool is_half = x->dtype() == DType::Float16;
  if (is_keras_3(c)) {
    Value* hidden = c.where(mask, x, c.scalar_like(x, is_half ? -3e4 : -1e9));
    return c.where(mask, softmax_over(c, hidden, axes), c.scalar_like(x, 0));
  }
  x = c.add(x, times(c, c.sub(c.scalar_like(x, 1), c.cast(mask, x->dtype())), is_half ? -65504 : -1e9));
  if (axes.size() == 1) return softmax_over(c, x, axes);
  Value* largest = c.reduce("ReduceMax", x, axes, true);
  Value* total = c.reduce("ReduceSum", c.op("Exp", {c.sub(x, largest)}), axes, true);
  return c.op("Exp", {c.sub(x, c.add(c.op("Log", {total}), largest))});
}

}  // namespace netgraft::keras
