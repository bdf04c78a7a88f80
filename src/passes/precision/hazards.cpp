// Decides what stays in float32: what may leave the format's range, what rounding would spoil, and the model's inputs
// until a layer or a normalisation has taken them.
#include <algorithm>
#include <cmath>

#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "passes/precision/paths.hpp"
#include "passes/precision/patterns.hpp"
#include "passes/precision/ranges.hpp"

namespace netgraft::precision {
namespace {

/// Other data may give tensors that are this many times larger or smaller than the measured ones.
constexpr double kHeadroom = 4;

/// The first operand from which on all need their full precision: positions, angles, and what is rounded or inverted.
std::optional<size_t> first_exact_operand(const Node& node) {
  if (has_trait(node, Trait::NeedsPrecision) || is_quantization(node)) return 0;
  if (node.is("GridSample") || node.is("MaxRoiPool") || node.is("RoiAlign") ||
      (node.is("Div") && !node.input(1)->constant))
    return 1;
  if (node.is("Cast") && is_integer(node.output()->dtype())) return 0;
  if (node.is("Pow") && constant_scalar(node.input(1)).value_or(0) < 0) return 0;
  return std::nullopt;
}

/// `x - mean(x)`, which starts a hand-built normalisation.
bool centers(const Node& node) {
  const Node* mean = node.is("Sub") ? before_rearranging(node.input(1))->producer() : nullptr;
  return mean != nullptr && averages(*mean) && are_twins(mean->input(0), node.input(0));
}

/// A bound of Clip that is out of range on its own side never binds, and neither does the largest 16-bit number.
bool is_idle_bound(const Use& use) {
  if (!use.user->is("Clip") || use.index == 0) return false;
  const double bound = constant_scalar(use.user->input(use.index)).value_or(0);
  return use.index == 1 ? bound < -1 : bound > 1;
}

class Hazards {
 public:
  Hazards(Plan& plan, const Peaks& measured) : plan_(plan), measured_(measured), masks_(shrink_masks(plan)) {}

  void run() {
    ranges_.estimate(plan_, masks_);
    if (!masks_outweigh_scores()) {
      masks_.restore();
      ranges_.estimate(plan_, masks_);
    }
    for (PlannedNode& step : plan_.steps) seed(step);
    while (sweep()) {
    }
    widen_idle_islands();
    for (PlannedNode& step : plan_.steps) {
      if (step.role == Role::Makes && has_wide_reader(step, true)) plan_.widen(step);
    }
  }

 private:
  /// 0 if it wasn't measured, or if what was measured is a mask that has shrunk since.
  double measured_peak(const Value* value) const {
    const auto found = measured_.find(value);
    return found == measured_.end() || masks_.carriers.contains(value) ? 0 : found->second;
  }

  double expected_peak(const Value* value) { return std::max(ranges_.of(value).peak(), measured_peak(value)); }

  bool is_tiny(double peak) const { return peak > 0 && peak < plan_.format.smallest; }

  bool is_out_of_range(const Value* value) {
    const Range& range = ranges_.of(value);
    const double measured = measured_peak(value);
    // Products of activations multiply the scale of the inputs, which no constant of the graph gives away.
    if (range.degree > 1 && range.typical_for_pixels() * kCrestFactor > plan_.format.largest) return true;
    return range.peak() > plan_.format.largest || (!range.is_constant && is_tiny(range.peak())) ||
           measured * kHeadroom > plan_.format.largest || is_tiny(measured / kHeadroom);
  }

  /// Rounding would spoil it: a position, a tiny constant, a reciprocal, a dequantised value.
  bool is_fragile(const Value* value) {
    const Range& range = ranges_.of(value);
    return fragile_.contains(value) || (range.is_constant && is_tiny(range.peak()));
  }

  /// A mask that has shrunk hides only scores that are small beside it.
  bool masks_outweigh_scores() {
    for (const PlannedNode& step : plan_.steps) {
      if (!masks_.readers.contains(&step)) continue;
      if (step.node->is("Attention")) {
        if (attention_scores(*step.node) * kHeadroom > plan_.format.mask) return false;
        continue;
      }
      for (size_t i = 0; i < step.operands.size(); ++i) {
        const Value* operand = step.operand(i);
        if (operand->constant || masks_.carriers.contains(operand)) continue;
        if (expected_peak(operand) * kHeadroom > plan_.format.mask) return false;
      }
    }
    return true;
  }

  /// How large the scores may get that an Attention node keeps to itself.
  double attention_scores(const Node& node) {
    const double measured = measured_peak(node.input(0)) * measured_peak(node.input(1));
    return std::max(measured, kCrestFactor * ranges_.of(node.input(0)).typical * ranges_.of(node.input(1)).typical);
  }

  /// Whether the layer does the normalising of a raw input, or has no weights that could.
  bool needs_exact_inputs(const PlannedNode& step) {
    // Where terms this much larger than the result cancel, 16 bits leave it an error of a few percent.
    constexpr double kMostCancellation = 32;
    const Node& node = *step.node;
    const auto is_raw = [&](const Value* x) { return x != nullptr && ranges_.of(x).is_raw; };
    if (node.is("Attention")) return is_raw(node.input(3));
    if (std::ranges::none_of(node.inputs(), is_raw)) return false;
    if ((node.is("MatMul") || node.is("Einsum")) && std::ranges::all_of(node.inputs(), is_raw)) return true;
    if (normalizes_its_input(*step.node, ranges_)) return true;
    const double result = measured_peak(node.output());
    const double terms = measured_peak(node.input(0)) * ranges_.of(node.output()).gain;
    return result > 0 && terms > kMostCancellation * result;
  }

  /// Keeps in float32 the light work that leads to `value`, back to where digits stop mattering.
  void keep_exact(const Value* value) {
    constexpr double kMagnifies = 8;
    for (std::vector<const Value*> waiting{value}; !waiting.empty();) {
      PlannedNode* step = plan_.maker(waiting.back());
      waiting.pop_back();
      if (step == nullptr || !exact_.insert(step).second) continue;
      const Node& node = *step->node;
      if (step->role == Role::Multiplies) {
        // It makes large angles or positions of the inputs, as for Fourier features.
        if (ranges_.of(step->operand(0)).is_raw && ranges_.of(step->results[0]).gain > kMagnifies) plan_.widen(*step);
        continue;
      }
      plan_.widen(*step);
      if (step->role == Role::Normalizes || squashes(node) || explodes(node) || explodes_inside(node) ||
          (node.is("Mul") && are_twins(node.input(0), node.input(1)))) {
        // The digits of 1 - tanh(x)^2 are those that rounding takes off the tanh.
        PlannedNode* before = step->operands.empty() ? nullptr : plan_.maker(step->operand(0));
        if (before != nullptr && squashes(*before->node) && !before->node->is("Softmax")) plan_.widen(*before);
        continue;
      }
      for (size_t i = 0; i < step->operands.size(); ++i) waiting.push_back(step->operand(i));
    }
  }

  bool has_raw_operand(const PlannedNode& step) {
    return std::ranges::any_of(step.operands,
                               [&](const Use& use) { return ranges_.of(use.user->input(use.index)).is_raw; });
  }

  void widen_all(const std::vector<PlannedNode*>& steps) {
    for (PlannedNode* step : steps) plan_.widen(*step);
  }

  void seed(PlannedNode& step) {
    const Node& node = *step.node;
    if (explodes(node) || explodes_inside(node) || accumulates(step)) plan_.widen(step);
    if (step.role == Role::Multiplies ? needs_exact_inputs(step) : has_raw_operand(step)) plan_.widen(step);
    if (step.role == Role::Carries) widen_all(steps_of_recurrence(plan_, step));
    if (node.is("Sub")) widen_all(steps_of_variance(plan_, step));
    if (centers(node)) {
      plan_.widen(step);
      if (PlannedNode* mean = plan_.maker(before_rearranging(node.input(1)))) plan_.widen(*mean);
    }
    const auto first = first_exact_operand(node);
    if (first) plan_.widen(step);
    if (node.is_standard() && node.regions().empty()) {
      for (size_t i = 0; i < node.inputs().size(); ++i) {
        const bool is_parameter = plan_.reader({step.node, i}) == nullptr;
        if (is_parameter || (first && i >= *first)) keep_exact(node.input(i));
      }
    }
  }

  bool makes_fragile(const PlannedNode& step) {
    const Node& node = *step.node;
    if (step.role == Role::Makes && node.is("Cast"))
      return is_integer(node.input(0)->dtype()) && bit_width(node.input(0)->dtype()) > 8;
    if (is_quantization(node) || node.is("Range") || node.is("CumSum") || accumulates(step)) return true;
    if (node.is("Reciprocal") || (node.is("Pow") && first_exact_operand(node))) return true;
    if (node.is("Div") && ranges_.of(node.input(0)).is_constant && !ranges_.of(node.input(1)).is_constant) return true;
    bool some = false;
    bool all = true;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const bool fragile = is_fragile(step.operand(i));
      const bool constant = ranges_.of(step.operand(i)).is_constant;
      if (fragile && constant && node.is("Mul")) return true;
      some = some || fragile;
      all = all && (fragile || constant);
    }
    if (step.role == Role::Moves || step.role == Role::Carries) return some;
    return some && all && step.role == Role::Computes && !squashes(node) && !node.is("Log") &&
           !masks_.products.contains(&node);
  }

  bool loses_digits(const PlannedNode& step) {
    const auto is_spoiled = [&](const Use& use) {
      const Value* operand = use.user->input(use.index);
      return is_fragile(operand) && !(ranges_.of(operand).is_constant && is_bias(use));
    };
    return std::ranges::any_of(step.operands, is_spoiled) ||
           (step.role != Role::Moves && !step.results.empty() && is_fragile(step.results[0]));
  }

  bool leaves_range(const PlannedNode& step) {
    const auto is_unfit = [&](const Use& use) {
      return is_out_of_range(use.user->input(use.index)) && !is_idle_bound(use);
    };
    return std::ranges::any_of(step.operands, is_unfit) ||
           std::ranges::any_of(step.results, [&](const Value* result) { return is_out_of_range(result); }) ||
           (step.node->is("Attention") && attention_scores(*step.node) * kHeadroom > plan_.format.largest);
  }

  bool has_constants_in_range(const PlannedNode& step) {
    return std::ranges::none_of(step.operands, [&](const Use& use) {
      const Value* operand = use.user->input(use.index);
      return operand->constant && is_out_of_range(operand);
    });
  }

  bool is_made_wide(const Value* value) const { return plan_.maker(value) != nullptr && plan_.maker(value)->wide; }

  static bool is_substantial(const PlannedNode& step) {
    return step.role == Role::Multiplies || step.role == Role::Other ||
           std::ranges::any_of(step.operands, [](const Use& use) { return is_weighty(*use.user->input(use.index)); });
  }

  bool has_wide_reader(const PlannedNode& step, bool counting_outputs) const {
    return has_reader(step,
                      [&](const PlannedNode* reader) { return reader == nullptr ? counting_outputs : reader->wide; });
  }

  bool has_reader(const PlannedNode& step, const auto& wanted) const {
    return std::ranges::any_of(step.results, [&](const Value* result) {
      return std::ranges::any_of(result->uses(),
                                 [&](const Use& use) { return !takes_any_float(use) && wanted(plan_.reader(use)); });
    });
  }

  /// Light work on float32 values stays float32 where that takes no more casts.
  bool gains_nothing(const PlannedNode& step) {
    if (step.role == Role::Carries) return is_made_wide(step.operand(1));
    if (is_substantial(step)) return false;
    bool some = false;
    bool all = true;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      if (ranges_.of(step.operand(i)).is_constant) continue;
      const bool wide = is_made_wide(step.operand(i));
      some = some || wide;
      all = all && wide;
    }
    return some &&
           (all || !has_reader(step, [](const PlannedNode* reader) { return reader != nullptr && !reader->wide; }));
  }

  /// Returns whether another sweep could find more.
  bool sweep() {
    bool changed = false;
    for (PlannedNode& step : plan_.steps) {
      if (makes_fragile(step)) {
        for (const Value* result : step.results) changed = fragile_.insert(result).second || changed;
      }
      if (step.wide) continue;
      const bool is_spoiled = loses_digits(step);
      if (!is_spoiled && !leaves_range(step) && !gains_nothing(step)) continue;
      step.rounds_weights = step.role == Role::Multiplies && !is_spoiled && has_constants_in_range(step);
      changed = plan_.widen(step) || changed;
    }
    return changed;
  }

  /// A patch of 16-bit steps is worth its casts if it holds real work, or computes and isn't just the way to a hazard.
  void widen_idle_islands() {
    std::unordered_set<const PlannedNode*> seen;
    for (PlannedNode& start : plan_.steps) {
      if (start.wide || !seen.insert(&start).second) continue;
      std::vector<PlannedNode*> island{&start};
      const auto join = [&](PlannedNode* step) {
        if (step != nullptr && !step->wide && seen.insert(step).second) island.push_back(step);
        return false;
      };
      bool substantial = false;
      bool computes = false;
      bool leads_to_hazard = false;
      for (size_t next = 0; next < island.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
        const PlannedNode& step = *island[next];
        for (size_t i = 0; i < step.operands.size(); ++i) join(plan_.maker(step.operand(i)));
        has_reader(step, join);
        substantial = substantial || is_substantial(step);
        computes = computes || step.role == Role::Computes || step.role == Role::Normalizes;
        leads_to_hazard = leads_to_hazard || has_wide_reader(step, false);
      }
      if (substantial || (computes && !leads_to_hazard)) continue;
      for (PlannedNode* step : island) plan_.widen(*step);
    }
  }

  Plan& plan_;
  const Peaks& measured_;
  Masks masks_;
  Ranges ranges_;
  std::unordered_set<const Value*> fragile_;
  std::unordered_set<const PlannedNode*> exact_;
};

}  // namespace

void widen_hazards(Plan& plan, const Peaks& measured) { Hazards(plan, measured).run(); }

}  // namespace netgraft::precision
