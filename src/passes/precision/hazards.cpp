// Decides what stays in float32. There is no data to go by, so inputs and the results of trained layers are taken to
// be of ordinary size, and the sizes of other values are estimated from those and from the constants.
#include <algorithm>
#include <cmath>
#include <limits>

#include "analysis/kernels/half.hpp"
#include "analysis/operands.hpp"
#include "analysis/traits.hpp"
#include "passes/precision/plan.hpp"

namespace netgraft::precision {
namespace {

using OpSet = std::unordered_set<std::string_view>;

constexpr double kOrdinary = 256;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

struct Estimate {
  /// How large its elements may get.
  double reach = kOrdinary;
  /// For a constant, its smallest element other than 0.
  double least = 1;
  bool constant = false;
  /// Rounding would spoil it: a position, a tiny number, a reciprocal, a dequantised value.
  bool fragile = false;
  /// It holds elements of the model's inputs, so it is float32 anyway.
  bool untouched = false;
  bool operator==(const Estimate&) const = default;
};

bool is_among(const Node& node, const OpSet& ops) { return node.is_standard() && ops.contains(node.op); }

/// Its results lie within about plus and minus 1.
bool squashes(const Node& node) {
  static const OpSet ops = {"Atan", "Cos", "Erf",     "HardSigmoid", "Sigmoid",
                            "Sign", "Sin", "Softmax", "Softsign",    "Tanh"};
  return is_among(node, ops);
}

bool explodes(const Node& node) {
  static const OpSet ops = {"Cosh", "Det", "Exp", "Pow", "ReduceProd", "ReduceSumSquare", "Sinh", "Tan"};
  return is_among(node, ops);
}

/// It squares, exponentiates or sums at length inside, but its results are ordinary.
bool explodes_inside(const Node& node) {
  static const OpSet ops = {"DFT",
                            "GlobalLpPool",
                            "LRN",
                            "LpNormalization",
                            "LpPool",
                            "ReduceL2",
                            "ReduceLogSumExp",
                            "STFT",
                            "MeanVarianceNormalization",
                            "NegativeLogLikelihoodLoss",
                            "SoftmaxCrossEntropyLoss"};
  return is_among(node, ops);
}

/// The first operand from which on all need their full precision: positions, angles, and what is rounded or inverted.
std::optional<size_t> first_exact_operand(const Node& node) {
  static const OpSet from_first = {"AffineGrid",        "Ceil",  "Cos",   "CumSum",     "Floor",        "Log", "Mod",
                                   "NonMaxSuppression", "Range", "Round", "Reciprocal", "ReduceLogSum", "Sin", "Tan"};
  static const OpSet from_second = {"GridSample", "MaxRoiPool", "RoiAlign"};
  if (is_among(node, from_first) || node.op.ends_with("uantizeLinear")) return 0;
  if (is_among(node, from_second) || (node.is("Div") && !node.input(1)->constant)) return 1;
  if (node.is("Cast") && is_integer(node.output()->dtype())) return 0;
  if (node.is("Pow") && constant_scalar(node.input(1)).value_or(0) < 0) return 0;
  return std::nullopt;
}

const Value* before_rearranging(const Value* value) {
  while (value->producer() != nullptr && (is_reshaping(*value->producer()) || value->producer()->is("Transpose"))) {
    value = value->producer()->input(0);
  }
  return value;
}

bool are_twins(const Value* a, const Value* b) {
  a = before_rearranging(a);
  b = before_rearranging(b);
  const Node* first = a->produced_by("Sub");
  const Node* second = b->produced_by("Sub");
  return a == b || (first != nullptr && second != nullptr && first->inputs() == second->inputs());
}

bool averages(const Node& node) { return node.is("ReduceMean") || node.is("GlobalAveragePool"); }

/// `x - mean(x)`, which starts a hand-built normalisation.
bool centers(const Node& node) {
  const Node* mean = node.is("Sub") ? before_rearranging(node.input(1))->producer() : nullptr;
  return mean != nullptr && averages(*mean) && are_twins(mean->input(0), node.input(0));
}

/// A loop's running total stops growing in 16 bits once its terms are small beside it.
bool accumulates(const Step& step) {
  if (step.role != Role::Carries) return false;
  const Value* next = step.operand(1);
  while (const Node* identity = next->produced_by("Identity")) next = identity->input(0);
  const Node* sum = next->producer();
  return sum != nullptr && (sum->is("Add") || sum->is("Sub") || sum->is("Sum")) &&
         std::ranges::contains(sum->inputs(), step.results[0]);
}

double terms_summed(const Node& node) {
  constexpr double kMany = 1 << 16;
  if (!node.input(0)->has_rank() || node.is("CumSum")) return kMany;
  const auto axes = reduced_axes(node);
  const auto count = axes ? product(permuted(node.input(0)->shape(), *axes)).constant() : std::nullopt;
  return count ? static_cast<double>(*count) : kMany;
}

bool is_bias(const Use& use) {
  return use.index == 2 && (use.user->is("Conv") || use.user->is("ConvTranspose") || use.user->is("Gemm"));
}

/// A bound of Clip that is out of range on its own side never binds, and neither does the largest 16-bit number.
bool is_idle_bound(const Use& use) {
  if (!use.user->is("Clip") || use.index == 0) return false;
  const double bound = constant_scalar(use.user->input(use.index)).value_or(0);
  return use.index == 1 ? bound < -1 : bound > 1;
}

class Hazards {
 public:
  Hazards(Plan& plan, const std::unordered_set<const Node*>& masking) : plan_(plan), masking_(masking) {}

  void run() {
    for (Step& step : plan_.steps) seed(step);
    for (int round = 0; sweep(round); ++round) {
    }
    widen_idle_islands();
    for (Step& step : plan_.steps) {
      if (step.role == Role::Makes && has_wide_reader(step, true)) plan_.widen(step);
    }
  }

 private:
  bool is_large(const Estimate& estimate) const { return estimate.reach > plan_.format.largest; }

  Estimate of_constant(const Tensor& tensor) const {
    const auto [least, greatest] = magnitudes_of(tensor);
    return {.reach = greatest,
            .least = least > 0 ? least : 1,
            .constant = true,
            .fragile = greatest > 0 && greatest < plan_.format.smallest};
  }

  const Estimate& estimate(const Value* value) {
    const auto [entry, unseen] = estimates_.try_emplace(value);
    if (!unseen) return entry->second;
    const auto& content = value->constant ? value->constant : value->default_value;
    if (content && content->dtype() == DType::Float32) return entry->second = of_constant(*content);
    entry->second.untouched = value->is_input() && plan_.maker(value) == nullptr;
    return entry->second;
  }

  bool is_square(const Node& node) {
    if (!node.is("Mul") && !node.is("MatMul")) return false;
    const auto is_sizeable = [&](const Value* x) { return !estimate(x).constant && estimate(x).reach > 1; };
    if (!is_sizeable(node.input(0)) || !is_sizeable(node.input(1))) return false;
    // A product that is summed is an inner product, which grows just as a sum of squares does.
    const auto sums = [](const Use& use) { return use.user->is("ReduceSum") || averages(*use.user); };
    return are_twins(node.input(0), node.input(1)) ||
           (node.is("Mul") && std::ranges::all_of(node.output()->uses(), sums));
  }

  /// Keeps in float32 the light work that leads to `value`, back to where digits stop mattering.
  void keep_exact(const Value* value) {
    for (std::vector<const Value*> waiting{value}; !waiting.empty();) {
      Step* step = plan_.maker(waiting.back());
      waiting.pop_back();
      if (step == nullptr || step->role == Role::Multiplies || !exact_.insert(step).second) continue;
      plan_.widen(*step);
      const Node& node = *step->node;
      if (step->role == Role::Normalizes || squashes(node) || explodes(node) || explodes_inside(node) ||
          (node.is("Mul") && are_twins(node.input(0), node.input(1)))) {
        continue;
      }
      for (size_t i = 0; i < step->operands.size(); ++i) waiting.push_back(step->operand(i));
    }
  }

  void seed(Step& step) {
    const Node& node = *step.node;
    if (explodes(node) || explodes_inside(node) || accumulates(step)) plan_.widen(step);
    if (centers(node)) {
      plan_.widen(step);
      if (Step* mean = plan_.maker(before_rearranging(node.input(1)))) plan_.widen(*mean);
    }
    const auto first = first_exact_operand(node);
    if (first) plan_.widen(step);
    for (size_t i = 0; i < node.inputs().size() && node.is_standard() && node.regions().empty(); ++i) {
      const bool is_parameter = plan_.reader({step.node, i}) == nullptr;
      if (is_parameter || (first && i >= *first)) keep_exact(node.input(i));
    }
  }

  Estimate made_by(const Node& node) const {
    if (node.is("ConstantOfShape")) return of_constant(fill_value(node));
    if (!node.is("Cast")) return {};
    const DType from = node.input(0)->dtype();
    if (from == DType::Bool) return {.reach = 1};
    return {.fragile = is_integer(from) && bit_width(from) > 8};
  }

  double reach_of_layer(const Step& step) {
    // A weight of 5,000 meets activations of 16 sooner or later.
    constexpr double kTypical = 16;
    double reach = kOrdinary;
    bool trained = false;
    bool large = false;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Estimate& operand = estimate(step.operand(i));
      if (operand.constant) reach = std::max(reach, operand.reach * (is_bias(step.operands[i]) ? 1 : kTypical));
      trained = trained || operand.constant;
      large = large || is_large(operand);
    }
    return large && !trained ? kUnbounded : reach;
  }

  double reach_of_product(const Node& node, const Estimate& a, const Estimate& b) const {
    if (masking_.contains(&node)) return plan_.format.mask;
    if (a.reach == 0 || b.reach == 0) return 0;
    if (a.constant || b.constant) return a.reach * b.reach;
    // Times a reciprocal is a division, which brings things to scale.
    return a.fragile || b.fragile ? kOrdinary : std::min(a.reach * b.reach, std::max(a.reach, b.reach));
  }

  /// `widest` is the greatest reach among the operands.
  double reach_of(const Step& step, double widest) {
    const Node& node = *step.node;
    const Estimate& first = estimate(step.operand(0));
    const Estimate& last = estimate(step.operand(step.operands.size() - 1));
    if (squashes(node)) return 1;
    if (node.is("Sqrt") || (node.is("Pow") && constant_scalar(node.input(1)).value_or(2) < 1)) {
      return first.reach == kUnbounded || node.is("Pow") ? kOrdinary : std::sqrt(first.reach);
    }
    if (explodes(node) || is_square(node)) return kUnbounded;
    if (step.role == Role::Multiplies) return reach_of_layer(step);
    if (step.role == Role::Normalizes || explodes_inside(node) || node.is("Log") || node.is("Reciprocal"))
      return kOrdinary;
    if (node.is("Mul")) return reach_of_product(node, first, last);
    if (node.is("Div"))
      return last.constant ? first.reach / last.least : is_large(last) ? kOrdinary : std::max(first.reach, kOrdinary);
    if (node.is("ReduceSum") || node.is("ReduceL1") || node.is("CumSum"))
      return first.reach * std::max(terms_summed(node), 1.0);
    if (const auto bounds = node.is("Clip") ? clip_bounds(node) : std::nullopt) {
      const auto [low, high] = *bounds;
      return std::max(std::abs(std::min(std::max(-first.reach, low), high)),
                      std::abs(std::min(std::max(first.reach, low), high)));
    }
    return step.role == Role::Carries ? std::max(widest, kOrdinary) : widest;
  }

  bool makes_fragile(const Step& step) {
    const Node& node = *step.node;
    if (node.op.ends_with("uantizeLinear") || node.is("Range") || node.is("CumSum") || accumulates(step)) return true;
    if (node.is("Reciprocal") || (node.is("Pow") && first_exact_operand(node))) return true;
    if (node.is("Div") && estimate(node.input(0)).constant && !estimate(node.input(1)).constant) return true;
    bool some = false;
    bool all = true;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Estimate& operand = estimate(step.operand(i));
      if (operand.fragile && operand.constant && node.is("Mul")) return true;
      some = some || operand.fragile;
      all = all && (operand.fragile || operand.constant);
    }
    if (step.role == Role::Moves || step.role == Role::Carries) return some;
    return some && all && step.role == Role::Computes && !squashes(node) && !node.is("Log") &&
           !masking_.contains(&node);
  }

  Estimate result_of(const Step& step) {
    Estimate result = step.operands.empty() ? made_by(*step.node) : Estimate();
    result.fragile = result.fragile || makes_fragile(step);
    if (step.operands.empty() || !step.node->is_standard()) return result;
    double widest = 0;
    result.constant = step.role != Role::Carries;
    result.untouched = step.role == Role::Moves;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Estimate& operand = estimate(step.operand(i));
      widest = std::max(widest, operand.reach);
      if (step.role == Role::Moves) result.least = i == 0 ? operand.least : std::min(result.least, operand.least);
      result.constant = result.constant && operand.constant;
      result.untouched = result.untouched && operand.untouched;
    }
    // An embedding is picked from a constant, but is an activation like any other.
    result.constant = result.constant && !(step.node->op.starts_with("Gather") && !step.node->input(1)->constant);
    if (step.node->op.ends_with("uantizeLinear")) return {.fragile = true};
    result.reach = reach_of(step, widest);
    return result;
  }

  bool has_unfit_operand(const Step& step) {
    return std::ranges::any_of(step.operands, [&](const Use& use) {
      const Estimate& operand = estimate(use.user->input(use.index));
      return (is_large(operand) && !is_idle_bound(use)) || (operand.fragile && !(operand.constant && is_bias(use)));
    });
  }

  bool is_made_wide(const Value* value) const { return plan_.maker(value) != nullptr && plan_.maker(value)->wide; }

  static bool is_substantial(const Step& step) {
    return step.role == Role::Multiplies || step.role == Role::Other ||
           std::ranges::any_of(step.operands, [](const Use& use) { return is_weighty(*use.user->input(use.index)); });
  }

  bool has_wide_reader(const Step& step, bool counting_outputs) const {
    return has_reader(step, [&](const Step* reader) { return reader == nullptr ? counting_outputs : reader->wide; });
  }

  bool has_reader(const Step& step, const auto& wanted) const {
    return std::ranges::any_of(step.results, [&](const Value* result) {
      return std::ranges::any_of(result->uses(),
                                 [&](const Use& use) { return !takes_any_float(use) && wanted(plan_.reader(use)); });
    });
  }

  /// Light work on float32 values stays float32 where that takes no more casts.
  bool gains_nothing(const Step& step) {
    if (step.role == Role::Carries) return is_made_wide(step.operand(1));
    if (is_substantial(step)) return false;
    const bool spares_inputs = step.role == Role::Normalizes || step.role == Role::Reads;
    bool some = false;
    bool all = true;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Estimate& operand = estimate(step.operand(i));
      if (operand.constant) continue;
      const bool wide = is_made_wide(step.operand(i)) || (spares_inputs && operand.untouched);
      some = some || wide;
      all = all && wide;
    }
    return some && (all || !has_reader(step, [](const Step* reader) { return reader != nullptr && !reader->wide; }));
  }

  /// Returns whether another sweep could find more.
  bool sweep(int round) {
    constexpr int kPatience = 3;
    bool changed = false;
    for (Step& step : plan_.steps) {
      Estimate result = step.results.empty() ? Estimate() : result_of(step);
      if (step.role == Role::Carries && round > 0) {
        const Estimate& before = estimate(step.results[0]);
        const bool keeps_growing = round >= kPatience && result.reach > before.reach;
        result.reach = keeps_growing ? kUnbounded : std::max(result.reach, before.reach);
        result.fragile = result.fragile || before.fragile;
        changed = changed || result != before;
      }
      changed = changed || (step.role == Role::Carries && round == 0);
      for (const Value* value : step.results) estimates_[value] = result;
      if (step.wide) continue;
      const bool underflows = result.fragile && step.role != Role::Moves;
      if (is_large(result) || underflows || has_unfit_operand(step) || gains_nothing(step)) {
        changed = plan_.widen(step) || changed;
      }
    }
    return changed;
  }

  /// A patch of 16-bit steps is worth its casts if it holds real work, or computes and isn't just the way to a hazard.
  void widen_idle_islands() {
    std::unordered_set<const Step*> seen;
    for (Step& start : plan_.steps) {
      if (start.wide || !seen.insert(&start).second) continue;
      std::vector<Step*> island{&start};
      const auto join = [&](Step* step) {
        if (step != nullptr && !step->wide && seen.insert(step).second) island.push_back(step);
        return false;
      };
      bool substantial = false;
      bool computes = false;
      bool leads_to_hazard = false;
      for (size_t next = 0; next < island.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
        const Step& step = *island[next];
        for (size_t i = 0; i < step.operands.size(); ++i) join(plan_.maker(step.operand(i)));
        has_reader(step, join);
        substantial = substantial || is_substantial(step);
        computes = computes || step.role == Role::Computes || step.role == Role::Normalizes;
        leads_to_hazard = leads_to_hazard || has_wide_reader(step, false);
      }
      if (substantial || (computes && !leads_to_hazard)) continue;
      for (Step* step : island) plan_.widen(*step);
    }
  }

  Plan& plan_;
  const std::unordered_set<const Node*>& masking_;
  std::unordered_map<const Value*, Estimate> estimates_;
  std::unordered_set<const Step*> exact_;
};

}  // namespace

void widen_hazards(Plan& plan, const std::unordered_set<const Node*>& masking) { Hazards(plan, masking).run(); }

}  // namespace netgraft::precision
