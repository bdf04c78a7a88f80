// Recognises activations that frameworks spell out.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "analysis/rounding.hpp"
#include "passes/matcher.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/rewrites/patterns.hpp"
#include "passes/rewrites/polynomial.hpp"

namespace netgraft {
namespace {
namespace activations {

using namespace matching;

constexpr Capture kX{0};
constexpr Capture kOther{1};
constexpr Capture kGate{2};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The types in which runtimes have the fused operators.
bool is_fusable(const Value* x) { return x->dtype() == DType::Float32 || x->dtype() == DType::Float16; }

struct Clamp {
  Value* x;
  double low;
  double high;
};

std::optional<Clamp> clamp_of(const Node& node) {
  if (node.is("Relu")) return Clamp{node.required_input(0), 0, kInfinity};
  if (node.is("Clip")) {
    const auto bounds = clip_bounds(node);
    return bounds ? std::optional(Clamp{node.required_input(0), bounds->first, bounds->second}) : std::nullopt;
  }
  static const Pattern bounded = either({op("Min", {kX, kOther}), op("Max", {kX, kOther})});
  std::optional<Clamp> clamp;
  match(bounded, node.output(), [&](const Match& m) {
    Value* x = m[kX];
    const auto bound = constant_scalar(m[kOther]);
    if (!bound || m[kOther]->rank() > (x->has_rank() ? x->rank() : 0)) return false;
    clamp = node.op == "Min" ? Clamp{x, -kInfinity, *bound} : Clamp{x, *bound, kInfinity};
    return true;
  });
  return clamp;
}

bool merge_clamps(Node& node, Rewriter& r) {
  const auto outer = is_fusable(node.output()) ? clamp_of(node) : std::nullopt;
  const Node* first = outer ? sole_producer(outer->x) : nullptr;
  const auto inner = first != nullptr ? clamp_of(*first) : std::nullopt;
  if (!inner || !(inner->low <= inner->high) || !(outer->low <= outer->high)) return false;
  const double low = std::clamp(inner->low, outer->low, outer->high);
  const double high = std::clamp(inner->high, outer->low, outer->high);
  // A Clip without a bound still stops at the largest finite number.
  const bool clips = node.is("Clip") || first->is("Clip");
  if (low == 0 && high == kInfinity && !clips) return r.replace(node, r.op("Relu", {inner->x}));
  if (std::isinf(low) || std::isinf(high)) return false;
  return r.replace(node, r.clip(inner->x, r.scalar_like(inner->x, low), r.scalar_like(inner->x, high)));
}

bool recognize_leaky_relu(Node& node, Rewriter& r) {
  static const Pattern exact = op("Max", {kX, op("Mul", {kX, constant()}).as(kOther)});
  static const Pattern spelled_out = op("Max", {kX, kOther});
  const auto fuse = [&](const Match& m) {
    const auto line = polynomial_of(m[kOther], m[kX]);
    const double slope = line ? line->terms[0][1] : 0;
    if (!(slope > 0 && slope < 1) || !line->matches({{{{0, slope}}}}, m[kX]->dtype())) return false;
    return r.replace(node, r.op("LeakyRelu", {m[kX]}, {{"alpha", slope}}));
  };
  if (!is_fusable(node.output())) return false;
  return match(exact, node.output(), fuse) || (r.may_move(node.output()) && match(spelled_out, node.output(), fuse));
}

/// As Keras and TF.js spell it.
bool recognize_prelu(Node& node, Rewriter& r) {
  static const Pattern both_halves =
      op("Add", {op("Relu", {kX}), op("Mul", {op("Relu", {op("Neg", {kX})}), constant().as(kOther)})});
  return is_fusable(node.output()) && r.opset() >= 7 && match(both_halves, node.output(), [&](const Match& m) {
           if (!m[kX]->has_rank() || !node.output()->has_rank() || m[kX]->shape() != node.output()->shape())
             return false;
           return r.replace(node, r.op("PRelu", {m[kX], r.op("Neg", {m[kOther]})}));
         });
}

/// A Clip from 0, or a HardSigmoid, as `height` times a HardSigmoid of `x`.
struct Ramp {
  double height;
  double alpha;
  double beta;
};

std::optional<Ramp> ramp_of(const Node& gate, const Value* x) {
  if (!gate.is("HardSigmoid") && !gate.is("Clip")) return std::nullopt;
  const auto line = polynomial_of(gate.required_input(0), x);
  if (!line || line->terms[0][2] != 0 || line->terms[0][3] != 0 || line->terms[0][1] == 0) return std::nullopt;
  const double slope = line->terms[0][1];
  const double offset = line->terms[0][0];
  Ramp ramp{};
  if (gate.op == "HardSigmoid") {
    const double alpha = gate.attributes.real("alpha", 0.2);
    const double beta = gate.attributes.real("beta", 0.5);
    if (!adds_safely(offset * alpha, beta, x->dtype())) return std::nullopt;
    ramp = {1, slope * alpha, (offset * alpha) + beta};
  } else {
    const auto bounds = clip_bounds(gate);
    if (!bounds || bounds->first != 0 || bounds->second < 0 || !is_moderate_factor(bounds->second, x->dtype()))
      return std::nullopt;
    ramp = {bounds->second, slope / bounds->second, offset / bounds->second};
  }
  // alpha * x + beta cancels where (x - c) / d doesn't. The usual ramp around 0 loses at most a rounding of its height.
  const bool is_usual = ramp.beta == 0 || Polynomial{{{{ramp.beta}}}}.matches({{{{0.5}}}}, x->dtype());
  return is_usual && is_moderate_factor(ramp.alpha, x->dtype()) ? std::optional(ramp) : std::nullopt;
}

Value* hard_swish(Rewriter& r, const Polynomial& result, const Node& gate, Value* x) {
  const auto ramp = ramp_of(gate, x);
  if (!ramp || !Polynomial{{{{ramp->beta, ramp->alpha}}}}.matches({{{{0.5, 1.0 / 6}}}}, x->dtype())) return nullptr;
  if (!result.matches({{{{}, {0, 1 / ramp->height}}}}, x->dtype())) return nullptr;
  if (r.has("HardSwish")) return r.op("HardSwish", {x});
  return gate.op == "Clip" ? r.mul(x, r.op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}})) : nullptr;
}

Value* gelu(Rewriter& r, const Polynomial& result, const Node& gate, Value* x) {
  const auto argument = polynomial_of(gate.required_input(0), x);
  if (!argument || (gate.op != "Erf" && gate.op != "Tanh") || !r.has("Gelu")) return nullptr;
  // Both functions are odd, and Keras writes erfc(-u) for 1 + erf(u).
  const double sign = argument->terms[0][1] < 0 ? -1 : 1;
  const double slope = sign * std::sqrt(gate.op == "Erf" ? 0.5 : 2 / std::numbers::pi);
  if (!argument->matches({{{{0, slope, 0, gate.op == "Erf" ? 0 : slope * 0.044715}}}}, x->dtype())) return nullptr;
  if (!result.matches({{{{0, 0.5}, {0, 0.5 * sign}}}}, x->dtype())) return nullptr;
  // Far below 0 the two terms cancel, and leave whatever they differ by.
  if (result.terms[0][1] != sign * result.terms[1][1]) return nullptr;
  return r.op("Gelu", {x}, gate.op == "Erf" ? Attributes() : Attributes{{"approximate", std::string("tanh")}});
}

/// For activations of the form x * gate(x), however the constants are spread.
template <Value* (*fuse)(Rewriter&, const Polynomial&, const Node&, Value*)>
bool recognize_gated(Node& node, Rewriter& r) {
  static const Pattern gates = sole(either({op("Clip"), op("Erf"), op("HardSigmoid"), op("Tanh")}));
  if (!is_fusable(node.output())) return false;
  for (Value* source : arithmetic_sources(node.output())) {
    if (!match(gates, source) || !r.may_move(node.output())) continue;
    const Node& gate = *source->producer();
    for (Value* x : arithmetic_sources(gate.required_input(0))) {
      const auto result = polynomial_of(node.output(), x, source);
      if (Value* fused = result ? fuse(r, *result, gate, x) : nullptr) return r.replace(node, fused);
    }
  }
  return false;
}

bool recognize_hard_sigmoid(Node& node, Rewriter& r) {
  static const Pattern clip = op("Clip").as(kGate);
  static const Pattern scaled_clip = either({clip, op("Mul", {sole(clip), anything()}), op("Div", {sole(clip)})});
  const std::optional<Match> found = match(scaled_clip, node.output());
  if (!found || !is_fusable(node.output()) || !r.may_move(node.output())) return false;
  const Node* gate = (*found)[kGate]->producer();
  // The farthest source that still makes a ramp takes the most nodes with it.
  Value* x = gate->required_input(0);
  for (Value* source : arithmetic_sources(x)) {
    if (ramp_of(*gate, source)) x = source;
    if (!source->has_one_use()) break;
  }
  const auto ramp = ramp_of(*gate, x);
  const auto result = polynomial_of(node.output(), x, gate->output());
  if (!ramp || !result || !result->matches({{{{}, {1 / ramp->height}}}}, x->dtype())) return false;
  if (gate == &node && x == node.input(0)) return false;
  return r.replace(node, r.op("HardSigmoid", {x}, {{"alpha", ramp->alpha}, {"beta", ramp->beta}}));
}

}  // namespace activations
}  // namespace

Rewrites activation_rewrites() {
  using namespace activations;
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"fuse-clip", "Clip Max Min Relu", merge_clamps},
      {"fuse-leaky-relu", "Max", recognize_leaky_relu},
      {"fuse-leaky-relu", "Add", recognize_prelu},
      {"fuse-gelu", "Add Div Mul", recognize_gated<gelu>},
      {"fuse-hard-swish", "Div Mul", recognize_gated<hard_swish>},
      {"fuse-hard-sigmoid", "Clip Div Mul", recognize_hard_sigmoid},
  });
  return kRewrites;
}

}  // namespace netgraft
