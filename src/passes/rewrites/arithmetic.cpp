// Element-wise operators with constant operands.
#include <algorithm>
#include <cmath>

#include "analysis/kernels/kernels.hpp"
#include "analysis/rounding.hpp"
#include "analysis/traits.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/rewrites/reshaping.hpp"

namespace netgraft {
namespace {

/// The scalar that a ConstantOfShape repeats.
std::optional<Tensor> fill_value(const Value* value) {
  const Node* fill = value != nullptr ? value->produced_by("ConstantOfShape") : nullptr;
  if (fill == nullptr) return std::nullopt;
  return fill_value(*fill);
}

std::optional<double> uniform_content(const Value* value) {
  const auto content = value->constant ? value->constant : fill_value(value);
  return content ? content->uniform_value() : std::nullopt;
}

/// Whether the other operands broadcast to the shape of `operand`.
bool decides_shape(const Node& node, const Value* operand) {
  return same_shape(operand, node.output()) || std::ranges::all_of(node.inputs(), [&](const Value* other) {
           return other == operand || (other->has_rank() && other->rank() == 0);
         });
}

bool drop_neutral_operand(Node& node, Rewriter& r) {
  if (!is_broadcasting(node)) return false;
  // Adding 0 turns -0 into 0, which a division can tell apart.
  if ((node.op == "Add" || node.op == "Sub") && r.sensitivity().reaches_pole(node.output())) return false;
  const double neutral = node.op == "Mul" || node.op == "Div" || node.op == "Pow" || node.op == "And" ? 1 : 0;
  const bool commutes = node.op != "Sub" && node.op != "Div" && node.op != "Pow";
  for (size_t side = 0; side < (commutes ? 2 : 1); ++side) {
    Value* x = node.required_input(side);
    if (decides_shape(node, x) && uniform_content(node.required_input(1 - side)) == neutral) return r.replace(node, x);
  }
  return false;
}

bool choose_known_side(Node& node, Rewriter& r) {
  const auto condition = node.input(1) == node.input(2) ? 1 : uniform_content(node.input(0));
  if (!condition) return false;
  Value* chosen = node.input(*condition != 0 ? 1 : 2);
  if (decides_shape(node, chosen)) return r.replace(node, chosen);
  const auto shape = node.output()->type.fixed_shape();
  return shape && r.replace(node, r.op("Expand", {chosen, r.ints(*shape)}));
}

bool swap_negated_sides(Node& node, Rewriter& r) {
  const Node* negation = node.input(0)->produced_by("Not");
  return negation != nullptr && r.replace(node, r.where(negation->input(0), node.input(2), node.input(1)));
}

/// An operand needn't be expanded to a shape that the operator would broadcast it to.
bool broadcast_implicitly(Node& node, Rewriter& r) {
  if (!is_broadcasting(node) || !node.output()->has_rank()) return false;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Node* expand = node.input(i)->produced_by("Expand");
    const auto filled = fill_value(node.input(i));
    if (!filled && (expand == nullptr || !expand->input(0)->has_rank())) continue;
    Shape shape = filled ? Shape() : expand->input(0)->shape();
    for (size_t k = 0; k < node.inputs().size(); ++k) {
      if (!node.input(k)->has_rank()) return false;
      if (k != i) shape = broadcast(shape, node.input(k)->shape());
    }
    if (shape == node.output()->shape()) return r.set_input(node, i, filled ? r.constant(*filled) : expand->input(0));
  }
  return false;
}

/// Works on the one value of a ConstantOfShape, and not on all its copies.
bool compute_before_filling(Node& node, Rewriter& r) {
  const auto is_filled = [](const Value* x) { return x != nullptr && x->produced_by("ConstantOfShape") != nullptr; };
  const auto filled = std::ranges::find_if(node.inputs(), is_filled);
  if (filled == node.inputs().end() || !is_elementwise(node) || node.is("Identity")) return false;
  const DType dtype = node.output()->dtype();
  const auto is_scalar = [&](const Value* x) {
    return x == nullptr || x == *filled || (x->constant && x->rank() == 0);
  };
  if (!is_arithmetic(dtype) || dtype == DType::BFloat16 || !std::ranges::all_of(node.inputs(), is_scalar)) return false;
  Values operands = node.inputs();
  std::ranges::replace(operands, *filled, r.constant(*fill_value(*filled)));
  return r.replace(node, r.fill((*filled)->producer()->input(0), r.copy(node, operands)[0]));
}

/// One step of a chain: `x` combined with a constant.
struct ConstantStep {
  Value* x;
  Value* constant;
  bool inverts_x;         ///< c - x
  bool inverts_constant;  ///< x - c, or x / c
};

std::optional<ConstantStep> step_of(const Node* node, std::string_view op, std::string_view inverse) {
  if (node == nullptr || !is_broadcasting(*node) || (node->op != op && node->op != inverse)) return std::nullopt;
  Value* left = node->input(0);
  Value* right = node->input(1);
  if (left->constant.has_value() == right->constant.has_value()) return std::nullopt;
  if (right->constant) return ConstantStep{left, right, false, node->op == inverse};
  return ConstantStep{right, left, node->op == inverse, false};
}

/// The two steps that end in `node`, if one constant can stand for both without growing.
std::optional<std::pair<ConstantStep, ConstantStep>> chain_of(const Node& node, std::string_view op,
                                                              std::string_view inverse) {
  constexpr int64_t kLargestConstant = 1 << 16;
  const auto second = step_of(&node, op, inverse);
  const auto first = second && second->x->has_one_use() ? step_of(second->x->producer(), op, inverse) : std::nullopt;
  if (!first) return std::nullopt;
  const DType dtype = node.output()->dtype();
  if (!is_integer(dtype) && (!is_float(dtype) || bit_width(dtype) < 32)) return std::nullopt;
  const int64_t largest = std::max(first->constant->constant->count(), second->constant->constant->count());
  const Dim merged = product(broadcast(first->constant->shape(), second->constant->shape()));
  if (largest > kLargestConstant || merged != largest) return std::nullopt;
  return std::pair(*first, *second);
}

/// Whether it holds for the two constants that each element meets.
bool all_pairs(const ConstantStep& first, const ConstantStep& second, const auto& holds) {
  const Ints shape = *to_ints(broadcast(first.constant->shape(), second.constant->shape()));
  return std::ranges::equal(broadcast_to(*first.constant->constant, shape).reals(),
                            broadcast_to(*second.constant->constant, shape).reals(), holds);
}

bool merge_offsets(Node& node, Rewriter& r) {
  const auto chain = chain_of(node, "Add", "Sub");
  if (!chain) return false;
  const auto& [first, second] = *chain;
  const DType dtype = node.output()->dtype();
  const auto keeps_values = [&](double earlier, double later) {
    const bool subtracts = second.inverts_constant || second.inverts_x;
    return offsets_merge(first.inverts_constant ? -earlier : earlier, subtracts ? -later : later, dtype);
  };
  if (is_float(dtype) && !(r.may_move(node.output()) && all_pairs(first, second, keeps_values))) return false;
  const bool first_negative = first.inverts_constant != second.inverts_x;
  const bool x_negative = first.inverts_x != second.inverts_x;
  if (first_negative && second.inverts_constant) {
    return r.replace(node, r.sub(first.x, r.add(first.constant, second.constant)));
  }
  Value* offset = first_negative            ? r.sub(second.constant, first.constant)
                  : second.inverts_constant ? r.sub(first.constant, second.constant)
                                            : r.add(first.constant, second.constant);
  return r.replace(node, x_negative ? r.sub(offset, first.x) : r.add(first.x, offset));
}

bool merge_factors(Node& node, Rewriter& r) {
  const auto chain = chain_of(node, "Mul", "Div");
  if (!chain) return false;
  const auto& [first, second] = *chain;
  const DType dtype = node.output()->dtype();
  if (first.inverts_x || second.inverts_x) return false;
  if (is_integer(dtype) && (first.inverts_constant || second.inverts_constant)) return false;
  // Trained slopes, as in a PReLU that is spelled out, are near 1 and meet no value that is about to overflow.
  const bool is_trained = !first.constant->constant->uniform_value() && looks_trained(*first.constant);
  const auto keeps_values = [&](double earlier, double later) {
    if (first.inverts_constant) earlier = 1 / earlier;
    if (second.inverts_constant) later = 1 / later;
    const bool may_overflow_between = std::abs(earlier) > (is_trained ? 16 : 1) && std::abs(later) < 1;
    return is_moderate_factor(earlier, dtype) && is_moderate_factor(later, dtype) && !may_overflow_between;
  };
  if (is_float(dtype) && !(r.may_move(node.output()) && all_pairs(first, second, keeps_values))) return false;
  if (first.inverts_constant && second.inverts_constant) {
    return r.replace(node, r.div(first.x, r.mul(first.constant, second.constant)));
  }
  Value* factor = first.inverts_constant    ? r.div(second.constant, first.constant)
                  : second.inverts_constant ? r.div(first.constant, second.constant)
                                            : r.mul(first.constant, second.constant);
  return r.replace(node, r.mul(first.x, factor));
}

}  // namespace

Rewrites arithmetic_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"no-ops", "Add And Div Mul Or Pow Sub Xor", drop_neutral_operand},
      {"where", "Where", choose_known_side},
      {"where", "Where", swap_negated_sides},
      {"implicit-broadcast", "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Mul Or Sub Where Xor",
       broadcast_implicitly},
      {"constant-fills", "", compute_before_filling},
      {"merge-arithmetic", "Add Sub", merge_offsets},
      {"merge-arithmetic", "Div Mul", merge_factors},
  });
  return kRewrites;
}

}  // namespace netgraft
