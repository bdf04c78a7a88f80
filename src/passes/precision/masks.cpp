// An attention mask adds a number like -3.4e38 to the scores that Softmax is to ignore. Any large one does that as
// well.
#include <algorithm>
#include <set>

#include "analysis/kernels/half.hpp"
#include "passes/precision/plan.hpp"

namespace netgraft::precision {
namespace {

constexpr float kWeakestMask = 9000;

/// Ordinary numbers and one huge one. Between two huge ones the difference could matter.
bool looks_like_mask(const Tensor& tensor) {
  const Magnitudes huge = magnitudes_of(tensor, kWeakestMask);
  return huge.greatest > 0 && huge.least == huge.greatest;
}

/// Whether the value is put together from flags or from an input, as masks of zeros and ones are, and not computed.
bool is_indicator(const Plan& plan, const Value& value, int depth = 0) {
  constexpr int kDeepest = 10;
  if (value.constant) return depth > 0 && magnitudes_of(*value.constant).greatest <= 1;
  const PlannedNode* step = plan.maker(&value);
  if (step == nullptr) return value.is_input();
  const Node& node = *step->node;
  if (step->role == Role::Makes) return node.is("Cast") || node.is("ConstantOfShape");
  const bool combines = step->role == Role::Moves || node.is("Sub") || node.is("Add") || node.is("Mul") ||
                        node.is("Neg") || node.is("Min") || node.is("Max");
  if (!combines || depth == kDeepest) return false;
  return std::ranges::all_of(
      step->operands, [&](const Use& use) { return is_indicator(plan, *use.user->input(use.index), depth + 1); });
}

/// Follows a candidate to see whether every path from it ends in a Softmax that 16 bits are allowed for.
class MaskTrail {
 public:
  explicit MaskTrail(const Plan& plan) : plan_(plan) {}

  bool ends_in_softmax(std::span<const Use> uses) {
    for (const Use& use : uses) waiting_.emplace_back(use, false);
    while (!waiting_.empty()) {
      const auto [use, bare_product] = waiting_.back();
      waiting_.pop_back();
      if (!follow(use, bare_product)) return false;
    }
    return arrived_;
  }

  std::vector<const Node*> products;
  std::vector<const Value*> carriers;
  std::vector<const PlannedNode*> readers;

 private:
  /// A product that meets no scores on its way is a temperature, not a mask.
  bool follow(const Use& use, bool bare_product) {
    const Node& node = *use.user;
    if (node.is("Shape") || node.is("Size") || (node.is("Cast") && node.output()->dtype() == DType::Bool)) return true;
    const PlannedNode* step = plan_.reader(use);
    if (step == nullptr) return false;
    readers.push_back(step);
    if (node.is("Softmax") || (node.is("Attention") && use.index == 3)) {
      arrived_ = true;
      return !step->wide && (!bare_product || node.is("Attention"));
    }
    if (node.is("Mul")) {
      if (!is_indicator(plan_, *node.input(1 - use.index))) return false;
      products.push_back(&node);
      bare_product = true;
    } else if (node.is("Add") || node.is("Sub")) {
      bare_product = bare_product && node.input(1 - use.index)->constant;
    } else if (step->role != Role::Moves && !node.is("Max") && !node.is("Min")) {
      return false;
    }
    for (const Value* result : step->results) {
      if (!seen_.emplace(result, bare_product).second) continue;
      carriers.push_back(result);
      for (const Use& next : result->uses()) waiting_.emplace_back(next, bare_product);
    }
    return true;
  }

  const Plan& plan_;
  std::vector<std::pair<Use, bool>> waiting_;
  std::set<std::pair<const Value*, bool>> seen_;
  bool arrived_ = false;
};

}  // namespace

void Masks::restore() {
  for (const auto& [use, original] : operands) use.user->set_input(use.index, original);
  for (const auto& [node, original] : fills) node->attributes.set({"value", original});
  *this = {};
}

Masks shrink_masks(Plan& plan) {
  Masks masks;
  const auto is_mask = [&](const Tensor& tensor, std::span<const Use> uses) {
    MaskTrail trail(plan);
    if (!trail.ends_in_softmax(uses) || !looks_like_mask(tensor)) return false;
    masks.products.insert(trail.products.begin(), trail.products.end());
    masks.carriers.insert(trail.carriers.begin(), trail.carriers.end());
    masks.readers.insert(trail.readers.begin(), trail.readers.end());
    return true;
  };
  // Other users of the same constant keep the original.
  std::unordered_map<const Value*, Value*> shrunk;
  for (const PlannedNode& step : plan.steps) {
    Attributes& attributes = step.node->attributes;
    if (step.node->is("ConstantOfShape") && attributes.has("value") &&
        is_mask(attributes.tensor("value"), step.node->output()->uses())) {
      masks.fills.emplace_back(step.node, attributes.tensor("value"));
      masks.carriers.insert(step.node->output());
      attributes.set({"value", saturated(attributes.tensor("value"), plan.format.mask)});
    }
    for (const Use& use : step.operands) {
      Value* operand = use.user->input(use.index);
      if (!operand->constant || !is_mask(*operand->constant, {&use, 1})) continue;
      Value*& replacement = shrunk[operand];
      if (replacement == nullptr) {
        replacement = operand->graph().add_constant(saturated(*operand->constant, plan.format.mask), operand->name);
      }
      masks.operands.emplace_back(use, operand);
      use.user->set_input(use.index, replacement);
    }
  }
  return masks;
}

}  // namespace netgraft::precision
