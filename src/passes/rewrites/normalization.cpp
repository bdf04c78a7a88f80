// Recognises layer normalisation. Its scale and bias are then fused as for any layer.
#include <algorithm>
#include <array>

#include "analysis/row_means.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/rewrites/patterns.hpp"
#include "passes/rewrites/polynomial.hpp"

namespace netgraft {
namespace {

/// The first of the trailing axes of `x` that `mean` averages over.
std::optional<int64_t> averaged_from(const Value* mean, const Value* x) {
  const Node* node = mean->produced_by("ReduceMean");
  const auto axes = node != nullptr && node->input(0) == x ? reduced_axes(*node) : std::nullopt;
  if (!axes || axes->empty() || !node->attributes.flag("keepdims", true)) return std::nullopt;
  return *axes == axis_range(axes->front(), x->rank()) ? std::optional(axes->front()) : std::nullopt;
}

/// sqrt(mean((x - mean)^2) + epsilon)
struct Deviation {
  Value* x;
  const Value* mean;
  int64_t axis;
  double epsilon;
};

std::optional<Deviation> deviation_from(Value* padded_variance) {
  const Node* add = padded_variance->produced_by("Add");
  if (add == nullptr) return std::nullopt;
  const Value* variance = add->required_input(add->required_input(0)->constant ? 1 : 0);
  const auto line = polynomial_of(padded_variance, variance);
  const Node* average = variance->produced_by("ReduceMean");
  if (!line || average == nullptr || line->terms != Polynomial{{{{line->terms[0][0], 1}}}}.terms) return std::nullopt;
  const Node* square = average->required_input(0)->producer();
  if (square == nullptr || !is_arithmetic(*square)) return std::nullopt;
  const Value* centered = square->required_input(0);
  const auto squared = polynomial_of(square->output(), centered);
  const Node* difference = centered->produced_by("Sub");
  if (!squared || !squared->matches({{{{0, 0, 1}}}}, centered->dtype()) || difference == nullptr) return std::nullopt;
  Value* x = difference->required_input(0);
  const auto axis = averaged_from(difference->required_input(1), x);
  if (!axis || averaged_from(variance, square->output()) != axis) return std::nullopt;
  return Deviation{x, difference->input(1), *axis, line->terms[0][0]};
}

std::optional<Deviation> deviation_of(const Value* value) {
  const Node* root = value->producer();
  const bool is_root =
      root != nullptr && (root->is("Sqrt") || (root->is("Pow") && constant_scalar(root->input(1)) == 0.5));
  return is_root && root->output()->type == root->input(0)->type ? deviation_from(root->input(0)) : std::nullopt;
}

/// A constant `gain`, which may be missing, over a deviation.
struct Inverse {
  Deviation deviation;
  Value* gain;
};

std::optional<Inverse> inverse_of(const Value* value, bool may_have_gain = true) {
  const Node* node = value->producer();
  if (node == nullptr) return std::nullopt;
  if (node->is("Reciprocal") || (node->is("Div") && node->required_input(0)->constant)) {
    const auto deviation = deviation_of(node->inputs().back());
    Value* gain = node->op == "Div" ? node->input(0) : nullptr;
    if (gain != nullptr && gain->rank() == 0 && constant_scalar(gain) == 1) gain = nullptr;
    return deviation && (may_have_gain || gain == nullptr) ? std::optional(Inverse{*deviation, gain}) : std::nullopt;
  }
  for (size_t index = 0; may_have_gain && node->is("Mul") && index < 2; ++index) {
    const auto inverse =
        node->required_input(1 - index)->constant ? inverse_of(node->input(index), false) : std::nullopt;
    if (inverse) return Inverse{inverse->deviation, node->input(1 - index)};
  }
  return std::nullopt;
}

bool replace_with_norm(Node& node, const Inverse& inverse, Value* bias, Rewriter& r) {
  const auto& [x, mean, axis, epsilon] = inverse.deviation;
  const auto sizes = to_ints(std::span(x->shape()).subspan(axis));
  if (!sizes || element_count(*sizes) == 0 || (x->dtype() != DType::Float32 && x->dtype() != DType::Float16))
    return false;
  if (!r.may_move(node.output()) || may_have_large_mean(*x, axis)) return false;
  // A gain that fits becomes the scale at once, since only one over the last axis would be fused later.
  const auto fits = [&](const Value* v) { return v != nullptr && v->constant->shape() == *sizes; };
  Value* scale = fits(inverse.gain) ? inverse.gain : r.fill(r.ints(*sizes), r.scalar_like(x, 1));
  const bool takes_bias = fits(bias) && (inverse.gain == nullptr || scale == inverse.gain);
  Value* y = r.op("LayerNormalization", {x, scale, takes_bias ? bias : nullptr},
                  {{"axis", axis - x->rank()}, {"epsilon", epsilon}});
  if (inverse.gain != nullptr && scale != inverse.gain) y = r.mul(y, inverse.gain);
  return r.replace(node, bias != nullptr && !takes_bias ? r.add(y, bias) : y);
}

bool is_centered(const Value* value, const Deviation& deviation) {
  const Node* difference = value->produced_by("Sub");
  return difference != nullptr && difference->input(0) == deviation.x && difference->input(1) == deviation.mean;
}

/// (x - mean) / deviation
bool recognize_quotient(Node& node, Rewriter& r) {
  if (!r.has("LayerNormalization")) return false;
  if (node.op == "Div") {
    const auto deviation = deviation_of(node.required_input(1));
    return deviation && is_centered(node.input(0), *deviation) &&
           replace_with_norm(node, {*deviation, nullptr}, nullptr, r);
  }
  for (const size_t index : {0, 1}) {
    const auto inverse = inverse_of(node.required_input(index));
    if (inverse && is_centered(node.required_input(1 - index), inverse->deviation))
      return replace_with_norm(node, *inverse, nullptr, r);
  }
  return false;
}

/// x * inverse + (bias - mean * inverse), as TensorFlow and Keras have it.
bool recognize_sum(Node& node, Rewriter& r) {
  for (size_t choice = 0; choice < 4 && r.has("LayerNormalization"); ++choice) {
    const Node* product = sole_producer(node.input(choice / 2), "Mul");
    const Value* factor = product != nullptr ? product->required_input(choice % 2) : nullptr;
    const auto inverse = factor != nullptr ? inverse_of(factor) : std::nullopt;
    if (!inverse || product->input(1 - (choice % 2)) != inverse->deviation.x || (node.op == "Sub" && choice >= 2))
      continue;

    const Value* rest = node.required_input(1 - (choice / 2));
    double sign = node.op == "Add" ? -1 : 1;
    Value* bias = nullptr;
    const Node* shift = rest->producer();
    if (node.op == "Add" && shift != nullptr && (shift->is("Add") || shift->is("Sub"))) {
      const size_t side = shift->op == "Add" && shift->required_input(1)->constant ? 1 : 0;
      bias = shift->required_input(side);
      rest = shift->required_input(1 - side);
      if (shift->op == "Sub") sign = 1;
    }
    const auto offset = polynomial_of(rest, inverse->deviation.mean, factor);
    if (!offset || !offset->matches({{{{}, {0, sign}}}}, rest->dtype()) || (bias != nullptr && !bias->constant))
      continue;
    return replace_with_norm(node, *inverse, bias, r);
  }
  return false;
}

}  // namespace

Rewrites normalization_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"fuse-layer-norm", "Div Mul", recognize_quotient},
      {"fuse-layer-norm", "Add Sub", recognize_sum},
  });
  return kRewrites;
}

}  // namespace netgraft
