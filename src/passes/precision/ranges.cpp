#include "passes/precision/ranges.hpp"

#include <cmath>

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "onnx/extras.hpp"
#include "passes/precision/patterns.hpp"
#include "platform/system.hpp"
#include "support/log.hpp"

namespace netgraft::precision {
namespace {

/// Typical sizes stay finite, so that they can be multiplied and divided.
constexpr double kLargestTypical = 1e30;

Range made_by(const Node& node) {
  if (node.is("ConstantOfShape")) return range_of_constant(fill_value(node));
  if (!node.is("Cast")) return {};
  const DType from = node.input(0)->dtype();
  if (from == DType::Bool) return {.low = 0, .high = 1, .least = 1, .is_proven = true};
  if (from == DType::UInt8) return {.low = 0, .high = 255, .typical = 64, .least = 1, .is_proven = true};
  if (from == DType::Int8) return {.low = -128, .high = 127, .typical = 32, .least = 1, .is_proven = true};
  if (is_integer(from)) return {.least = 1, .kind = Range::Kind::Statistic};
  const Value* source = node.input(0);
  return {.is_raw = source->is_input() && source->graph().parent() == nullptr};
}

/// A loop's state after one more iteration. Once `is_late`, growth by a factor is taken to go on without end, and
/// growth by a term to have ended, as in a gated cell.
Range carried(const Range& before, const Range& next, bool is_late, double largest) {
  Range result = hull(before, next);
  result.least = 0;
  result.is_proven = false;
  result.is_raw = before.is_raw || next.is_raw;
  result.kind = Range::Kind::Plain;
  result.depth = 0;
  if (!is_late) return result;
  if (result.typical > before.typical) result.typical = kLargestTypical;
  const bool overflows = result.typical == kLargestTypical || result.peak() > largest;
  result.low = overflows ? -kUnbounded : before.low;
  result.high = overflows ? kUnbounded : before.high;
  return result;
}

double degree_of(const PlannedNode& step, std::span<const Range> operands, const Range& result) {
  const Node& node = *step.node;
  const Range& first = operands.front();
  if (result.is_proven || step.role == Role::Normalizes || squashes(node) || node.is("Log")) return 0;
  if (node.is("LSTM") || node.is("GRU") || node.is("RNN")) return 0;
  if (node.is("Sqrt")) return first.degree / 2;
  if (node.is("Reciprocal")) return -first.degree;
  if (node.is("Pow")) return first.degree * constant_scalar(node.input(1)).value_or(1);
  if (node.is("Div")) return first.degree - operands.back().degree;
  const bool multiplies = node.is("Mul") || node.is("MatMul") || node.is("Einsum");
  if (multiplies && operands.size() == 2) {
    // An input that is a factor before any layer has seen it is a mask, or a weight.
    const auto is_mask = [](const Range& x) { return x.is_raw && x.degree > 0; };
    if (!is_mask(first) && !is_mask(operands[1])) return first.degree + operands[1].degree;
  }
  return std::ranges::max(operands, {}, &Range::degree).degree;
}

}  // namespace

void Ranges::read_small_weights(const Plan& plan) {
  std::vector<std::pair<Use, std::optional<Weights>*>> unread;
  for (const PlannedNode& step : plan.steps) {
    if (step.role != Role::Multiplies) continue;
    for (const Use& use : step.operands) {
      const std::optional<Tensor>& content = use.user->input(use.index)->constant;
      if (!content || content->byte_size() > kLargestParallelTensor) continue;
      const auto [entry, is_new] = weights_.try_emplace({use.user, use.index});
      if (is_new) unread.emplace_back(use, &entry->second);
    }
  }
  parallel_for(unread.size(), [&](size_t i) { *unread[i].second = weights_in(unread[i].first); });
}

void Ranges::estimate(const Plan& plan, const Masks& masks) {
  constexpr int kPatience = 3;
  read_small_weights(plan);
  for (const PlannedNode& step : plan.steps) {
    for (const Value* result : step.results) ranges_.erase(result);
  }
  bool changed = true;
  for (int round = 0; changed; ++round) {
    changed = false;
    for (const PlannedNode& step : plan.steps) {
      if (step.results.empty()) continue;
      Range result;
      if (step.role == Role::Carries) {
        const Range before = round == 0 ? Range() : of(step.results[0]);
        result = carried(before, of(step.operand(0)), round > kPatience, plan.format.largest);
        if (round > 0) result = carried(result, of(step.operand(1)), round > kPatience, plan.format.largest);
        changed = changed || round == 0 || result != before;
      } else {
        result = result_of(step, plan, masks);
      }
      for (const Value* value : step.results) ranges_[value] = result;
    }
  }
  if (!log::enabled(log::Level::ExtraVerbose)) return;
  for (const PlannedNode& step : plan.steps) {
    for (const Value* value : step.results) {
      const Range& range = of(value);
      log::trace("'{}' of {} {} [{:.3g}, {:.3g}], and is typically {:.3g}", value->name, step.node->op,
                 range.is_proven ? "lies in" : "should lie in", range.low, range.high, range.typical);
    }
  }
}

const Range& Ranges::of(const Value* value) {
  if (const auto found = ranges_.find(value); found != ranges_.end()) return found->second;
  const auto& content = value->constant ? value->constant : value->default_value;
  if (!content || content->dtype() != DType::Float32) {
    const bool is_fed = value->is_input() && value->graph().parent() == nullptr && !has_initializer(*value);
    return ranges_[value] = {.degree = is_fed ? 1.0 : 0.0, .is_raw = is_fed};
  }
  // One pass over the weights serves both purposes.
  for (const Use& use : value->uses()) {
    if (const auto& weights = weights_of(use)) return ranges_[value] = weights->range;
  }
  return ranges_[value] = range_of_constant(*content);
}

const std::optional<Weights>& Ranges::weights_of(const Use& use) {
  const auto [entry, is_new] = weights_.try_emplace({use.user, use.index});
  if (is_new) entry->second = weights_in(use);
  return entry->second;
}

Range Ranges::result_of_layer(const PlannedNode& step) {
  const Node& node = *step.node;
  if (node.is("Attention")) return {.typical = of(node.input(2)).typical, .depth = of(node.input(2)).depth};
  if (node.is("LSTM") || node.is("GRU") || node.is("RNN")) return {};
  const Range first = of(step.operand(0));
  if (step.operands.size() == 1) return range_of_inner_product(first, {.low = 1, .high = 1}, terms_of_layer(node));
  const Range second = of(step.operand(1));
  if (!first.is_constant && !second.is_constant) {
    Range result = range_of_inner_product(first, second, terms_of_layer(node));
    const bool sums_squares = are_twins(step.operand(0), step.operand(1)) && !first.is_proven;
    // A filter that is itself an activation matches the image best where it is most like it.
    const bool correlates = node.is("Conv") && !(first.is_proven && second.is_proven);
    if (sums_squares || correlates) std::tie(result.low, result.high) = std::pair(-kUnbounded, kUnbounded);
    return result;
  }
  const size_t index = second.is_constant ? 1 : 0;
  const auto& weights = weights_of(step.operands[index]);
  const Gains gains = weights ? weights->gains : gains_by_size(index == 1 ? second : first, terms_of_layer(node));
  const bool has_bias = is_bias(step.operands.back());
  const Range bias = has_bias ? of(node.input(2)) : Range{.low = 0, .high = 0, .typical = 0, .is_proven = true};
  return range_of_layer(index == 1 ? first : second, gains, bias, !node.op.contains("Conv"));
}

Range Ranges::result_of(const PlannedNode& step, const Plan& plan, const Masks& masks) {
  const Node& node = *step.node;
  if (!node.is_standard() || is_quantization(node)) return {};
  if (step.operands.empty()) return made_by(node);
  if (masks.products.contains(&node)) return {.low = -plan.format.mask, .high = plan.format.mask};
  std::vector<Range> operands;
  for (size_t i = 0; i < step.operands.size(); ++i) operands.push_back(of(step.operand(i)));
  Range result = step.role == Role::Multiplies ? result_of_layer(step) : range_of_operation(step, operands);
  result.typical = std::min({result.typical, result.peak(), kLargestTypical});
  // An embedding is picked from a constant, but is an activation like any other.
  const bool picks = node.op.starts_with("Gather") && !node.input(1)->constant;
  result.is_constant = !picks && std::ranges::all_of(operands, &Range::is_constant);
  const bool brings_to_scale = step.role == Role::Multiplies || step.role == Role::Normalizes || squashes(node);
  result.is_raw = !brings_to_scale && std::ranges::any_of(operands, &Range::is_raw);
  result.degree = degree_of(step, operands, result);
  // The graph itself has scaled pixels down.
  constexpr double kScaledDown = 4;
  if (result.is_raw && result.typical_for_pixels() < kScaledDown) result.degree = 0;
  return result;
}

}  // namespace netgraft::precision
