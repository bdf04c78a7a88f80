// Recognises layer normalisation. Its scale and bias are then fused as for any layer.
#include <algorithm>
#include <array>

#include "analysis/row_means.hpp"
#include "passes/matcher.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/rewrites/polynomial.hpp"

namespace netgraft {
namespace {
namespace layer_norm {

using namespace matching;

constexpr Capture kX{0};
constexpr Capture kMean{1};
constexpr Capture kCentered{2};
constexpr Capture kSquare{3};
constexpr Capture kVariance{4};
constexpr Capture kPadded{5};
constexpr Capture kExponent{6};
constexpr Capture kDeviation{7};
constexpr Capture kNumerator{8};
constexpr Capture kGain{9};
constexpr Capture kInverse{10};
constexpr Capture kBias{11};
constexpr Capture kAdded{12};
constexpr Capture kSubtracted{13};

/// x - mean(x)
Pattern centered() { return op("Sub", {kX, op("ReduceMean", {kX}).as(kMean)}); }

/// sqrt(mean((x - mean(x))^2) + epsilon)
Pattern deviation() {
  const Pattern base = centered().as(kCentered);
  const Pattern square = either({op("Pow", {base}), op("Mul", {base, base})}).as(kSquare);
  const Pattern padded = op("Add", {op("ReduceMean", {square}).as(kVariance), anything()}).as(kPadded);
  return either({op("Sqrt", {padded}), op("Pow", {padded, kExponent})}).as(kDeviation);
}

/// gain / deviation
Pattern inverse() {
  const Pattern quotient =
      either({op("Reciprocal", {deviation()}), op("Div", {constant().as(kNumerator), deviation()})});
  return either({quotient, op("Mul", {quotient, constant().as(kGain)})}).as(kInverse);
}

/// The first of the trailing axes that `mean` averages over.
std::optional<int64_t> averaged_from(const Value* mean) {
  const Node& node = *mean->producer();
  const auto axes = reduced_axes(node);
  if (!axes || axes->empty() || !node.attributes.flag("keepdims", true)) return std::nullopt;
  return *axes == axis_range(axes->front(), node.input(0)->rank()) ? std::optional(axes->front()) : std::nullopt;
}

struct Norm {
  int64_t axis;
  double epsilon;
  /// It may be null.
  Value* gain;
};

/// Nothing unless the constants and the axes make what matched a normalisation.
std::optional<Norm> norm_of(const Match& m) {
  if (m[kExponent] != nullptr && constant_scalar(m[kExponent]) != 0.5) return std::nullopt;
  if (m[kDeviation]->type != m[kPadded]->type) return std::nullopt;
  const auto squared = polynomial_of(m[kSquare], m[kCentered]);
  if (!squared || !squared->matches({{{{0, 0, 1}}}}, m[kCentered]->dtype())) return std::nullopt;
  const auto line = polynomial_of(m[kPadded], m[kVariance]);
  if (!line || line->terms != Polynomial{{{{line->terms[0][0], 1}}}}.terms) return std::nullopt;
  const auto axis = averaged_from(m[kMean]);
  if (!axis || averaged_from(m[kVariance]) != axis) return std::nullopt;
  Value* numerator = m[kNumerator];
  if (numerator != nullptr && numerator->rank() == 0 && constant_scalar(numerator) == 1) numerator = nullptr;
  if (numerator != nullptr && m[kGain] != nullptr) return std::nullopt;
  return Norm{.axis = *axis, .epsilon = line->terms[0][0], .gain = numerator != nullptr ? numerator : m[kGain]};
}

bool replace_with_norm(Node& node, const Match& m, Rewriter& r, bool may_centre) {
  const std::optional<Norm> norm = norm_of(m);
  if (!norm) return false;
  const auto [axis, epsilon, gain] = *norm;
  Value* x = m[kX];
  Value* bias = m[kBias];
  const auto sizes = to_ints(std::span(x->shape()).subspan(axis));
  if (!sizes || element_count(*sizes) == 0 || (x->dtype() != DType::Float32 && x->dtype() != DType::Float16))
    return false;
  if (!r.may_move(node.output())) return false;
  // ONNX Runtime's kernel would cancel, and its optimiser fuses what is left spelled out. Centred rows are safe.
  if (may_have_large_mean(*x, axis)) x = may_centre ? m[kCentered] : nullptr;
  if (x == nullptr) return false;
  // A gain that fits becomes the scale at once, since only one over the last axis would be fused later.
  const auto fits = [&](const Value* v) { return v != nullptr && v->constant->shape() == *sizes; };
  Value* scale = fits(gain) ? gain : r.fill(r.ints(*sizes), r.scalar_like(x, 1));
  const bool takes_bias = fits(bias) && (gain == nullptr || scale == gain);
  Value* y = r.op("LayerNormalization", {x, scale, takes_bias ? bias : nullptr},
                  {{"axis", axis - x->rank()}, {"epsilon", epsilon}});
  if (gain != nullptr && scale != gain) y = r.mul(y, gain);
  return r.replace(node, bias != nullptr && !takes_bias ? r.add(y, bias) : y);
}

/// (x - mean) / deviation
template <bool may_centre>
bool recognize_quotient(Node& node, Rewriter& r) {
  static const Pattern quotient = either({op("Div", {centered(), deviation()}), op("Mul", {inverse(), centered()})});
  return r.has("LayerNormalization") &&
         match(quotient, node.output(), [&](const Match& m) { return replace_with_norm(node, m, r, may_centre); });
}

/// x * inverse + (bias - mean * inverse), as TensorFlow and Keras have it.
Pattern shifted_product() {
  const Pattern product = sole(op("Mul", {inverse(), kX}));
  const Pattern bias = constant().as(kBias);
  const Pattern shift = either({op("Sub", {bias, kSubtracted}), op("Add", {bias, kAdded}), kAdded});
  return either({op("Add", {product, shift}), op("Sub", {product, kSubtracted})});
}

template <bool may_centre>
bool recognize_sum(Node& node, Rewriter& r) {
  static const Pattern sum = shifted_product();
  return r.has("LayerNormalization") && match(sum, node.output(), [&](const Match& m) {
           const bool adds = m[kAdded] != nullptr;
           const Value* term = adds ? m[kAdded] : m[kSubtracted];
           const auto offset = polynomial_of(term, m[kMean], m[kInverse]);
           if (!offset || !offset->matches({{{{}, {0, adds ? -1.0 : 1.0}}}}, term->dtype())) return false;
           return replace_with_norm(node, m, r, may_centre);
         });
}

}  // namespace layer_norm
}  // namespace

Rewrites normalization_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"fuse-layer-norm", "Div Mul", layer_norm::recognize_quotient<false>},
      {"fuse-layer-norm", "Add Sub", layer_norm::recognize_sum<false>},
  });
  return kRewrites;
}

Rewrites centred_normalization_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"fuse-layer-norm", "Div Mul", layer_norm::recognize_quotient<true>},
      {"fuse-layer-norm", "Add Sub", layer_norm::recognize_sum<true>},
  });
  return kRewrites;
}

}  // namespace netgraft
