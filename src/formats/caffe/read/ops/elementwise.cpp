// Activations and other layers that work on each element.
#include <array>
#include <cmath>

#include "formats/caffe/read/ops/families.hpp"
#include "support/text.hpp"

namespace netgraft::caffe {
namespace {

template <OpName op>
Outputs unary(Layer& l) {
  return l.op(op.view(), l.bottoms());
}

Outputs relu(Layer& l) {
  const double slope = l.real_param("negative_slope", 0);
  return slope == 0 ? l.op("Relu", l.bottoms()) : l.op("LeakyRelu", l.bottoms(), {{"alpha", slope}});
}

Outputs relu6(Layer& l) {
  Value* limit = l.real(l.real_param("threshold", 6));
  const double slope = l.real_param("negative_slope", 0);
  if (slope == 0) return l.clip(l.bottom(), l.real(0), limit);
  return l.clip(l.op("LeakyRelu", l.bottoms(), {{"alpha", slope}}), nullptr, limit);
}

Outputs prelu(Layer& l) {
  Value* x = l.bottom();
  Value* slopes = l.take_blob({l.flag("channel_shared") ? 1 : x->dim(1)});
  return l.op("PRelu", {x, l.aligned(slopes, x, 1)});
}

Outputs elu(Layer& l) { return l.op("Elu", l.bottoms(), {{"alpha", l.real_param("alpha", 1)}}); }

Outputs clip(Layer& l) {
  Value* low = l.real(l.real_param("min"));
  return l.clip(l.bottom(), low, l.real(l.real_param("max")));
}

Outputs swish(Layer& l) { return l.mul(l.bottom(), l.op("Sigmoid", {l.affine(l.bottom(), l.real_param("beta", 1))})); }

Outputs mish(Layer& l) { return l.mul(l.bottom(), l.op("Tanh", {l.op("Softplus", l.bottoms())})); }

Outputs threshold(Layer& l) {
  return l.cast(l.op("Greater", {l.bottom(), l.real(l.real_param("threshold", 0))}), DType::Float32);
}

Outputs dropout(Layer& l) {
  require(!l.is_training(), "with 'phase: TRAIN' its result is random");
  require(!l.flag("sample_weights_test"), "with 'sample_weights_test: true' its result is random; remove that line");
  const double ratio = l.real_param("dropout_ratio", 0.5);
  // Faster R-CNN's fork can leave the scaling until after training.
  return l.affine(l.bottom(), l.flag("scale_train", true) ? 1 : 1 - ratio);
}

Value* scaled_and_shifted(Layer& l) { return l.affine(l.bottom(), l.real_param("scale", 1), l.real_param("shift", 0)); }

double log_of_base(Layer& l) {
  const double base = l.real_param("base", -1);
  require(base == -1 || base > 0, "its base should be positive, or -1 for e, not {}", base);
  return base == -1 ? 1 : std::log(base);
}

Outputs exponential(Layer& l) {
  const double factor = log_of_base(l);
  return l.op("Exp", {l.affine(l.bottom(), factor * l.real_param("scale", 1), factor * l.real_param("shift", 0))});
}

Outputs logarithm(Layer& l) { return l.affine(l.op("Log", {scaled_and_shifted(l)}), 1 / log_of_base(l)); }

Outputs power(Layer& l) {
  const double exponent = l.real_param("power", 1);
  return exponent == 1 ? scaled_and_shifted(l) : l.op("Pow", {scaled_and_shifted(l), l.real(exponent)});
}

Outputs eltwise(Layer& l) {
  l.ignore("stable_prod_grad");  // For training.
  const std::string_view operation = l.enum_param("operation", {"PROD", "SUM", "MAX"}, "SUM");
  Reals coefficients = l.reals_param("coeff");
  require(coefficients.empty() || (coefficients.size() == l.bottoms().size() && operation != "PROD"),
          "'coeff' should be given once for each bottom of a sum, or not at all");
  for (const Value* other : l.bottoms()) require_same_shape(l.bottom(), other);
  if (operation == "MAX") return l.op("Max", l.bottoms());
  coefficients.resize(l.bottoms().size(), 1);
  Value* result = l.affine(l.bottom(), coefficients[0]);
  for (size_t i = 1; i < coefficients.size(); ++i) {
    const std::string_view step = operation == "PROD" ? "Mul" : coefficients[i] < 0 ? "Sub" : "Add";
    result = l.op(step, {result, l.affine(l.bottom(i), std::abs(coefficients[i]))});
  }
  return result;
}

/// The axis at which the operand of Scale or Bias starts, and its shape.
std::pair<int64_t, Shape> operand_span(Layer& l) {
  const int64_t count = l.int_param("num_axes", 1);
  if (l.bottoms().size() == 2 && l.bottom(1)->rank() == 0) {
    l.ignore("axis");  // A scalar fits anywhere.
    return {0, {}};
  }
  const int64_t axis = l.axis_param("axis", 1);
  if (l.bottoms().size() == 2) return {axis, l.bottom(1)->shape()};
  return {axis, sizes_between(l.bottom(), axis, count == -1 ? l.bottom()->rank() : axis + count)};
}

Outputs scale(Layer& l) {
  const auto [axis, shape] = operand_span(l);
  Value* x = l.bottom();
  Value* factor = l.bottoms().size() == 2 ? l.bottom(1) : l.take_blob(shape);
  Value* y = l.mul(x, l.aligned(factor, x, axis));
  return l.flag("bias_term") ? l.add(y, l.aligned(l.take_blob(shape), x, axis)) : y;
}

Outputs bias(Layer& l) {
  const auto [axis, shape] = operand_span(l);
  Value* offset = l.bottoms().size() == 2 ? l.bottom(1) : l.take_blob(shape);
  return l.add(l.bottom(), l.aligned(offset, l.bottom(), axis));
}

Outputs axpy(Layer& l) {
  require_same_shape(l.bottom(1), l.bottom(2));
  return l.add(l.mul(l.bottom(1), l.aligned(l.bottom(0), l.bottom(1), 0)), l.bottom(2));
}

/// ENet's. Unlike Dropout it scales in testing too. Its settings are a dict, as in "{'phase': 'TEST', 'p': '0.1'}".
Outputs spatial_dropout(Layer& l) {
  l.ignore("module");  // Where the class is found. Its name is in the layer's type.
  l.ignore("layer");
  std::string settings = l.text_param("param_str");
  std::erase_if(settings, [](char letter) { return std::string_view("{}'\" ").contains(letter); });
  std::optional<double> rate;
  for (const std::string_view setting : netgraft::split(settings, ',')) {
    require(setting != "phase:TRAIN", "with the phase TRAIN in its param_str its result is random; make that TEST");
    require(setting == "phase:TEST" || setting.starts_with("p:"), "'{}' in its param_str is not supported", setting);
    if (setting.starts_with("p:")) rate = parse_real(setting.substr(2));
  }
  require(rate > 0 && rate < 1, "its param_str should have a p between 0 and 1");
  return l.affine(l.bottom(), 1 / (1 - *rate));
}

}  // namespace

Family elementwise_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"AbsVal", layer<unary<"Abs">>},
      {"Axpy", layer<axpy, 3>},
      {"BNLL", layer<unary<"Softplus">>},
      {"Bias", layer<bias, 1, 2>},
      {"Clip", layer<clip>},
      {"Dropout", layer<dropout>},
      {"ELU", layer<elu>},
      {"Eltwise", layer<eltwise, 2, kAnyNumber>},
      {"Exp", layer<exponential>},
      {"Log", layer<logarithm>},
      {"Mish", layer<mish>},
      {"PReLU", layer<prelu>},
      {"Power", layer<power>},
      {"ReLU", layer<relu>},
      {"ReLU6", layer<relu6>},
      {"Scale", layer<scale, 1, 2>},
      {"Sigmoid", layer<unary<"Sigmoid">>},
      {"Swish", layer<swish>},
      {"TanH", layer<unary<"Tanh">>},
      {"Threshold", layer<threshold>},
      {"Python_SpatialDropoutLayer", layer<spatial_dropout>},
  });
  return kTranslators;
}

}  // namespace netgraft::caffe
