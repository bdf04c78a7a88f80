// Einsum as a chain of contractions of two operands, from left to right.
#include "builder/einsum.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "analysis/equation.hpp"
#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

/// A tensor with one letter for each axis.
struct Operand {
  Value* value;
  std::string labels;
};

struct Summation {
  std::vector<Operand> operands;
  std::string result;
};

template <typename Predicate>
std::string labels_where(std::string labels, const Predicate& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

/// With letters of their own for the axes under an ellipsis.
Summation summation_of(const Node& node) {
  const Equation equation(node.attributes.text("equation"));
  require(equation.operands.size() == node.inputs().size(), "its equation doesn't fit its {} operands",
          node.inputs().size());
  const std::string spare = labels_where("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz",
                                         [text = equation.text()](char label) { return !text.contains(label); });
  Summation summation;
  size_t most_hidden = 0;
  for (const std::string& subscript : equation.operands) {
    Value* x = node.required_input(summation.operands.size());
    const size_t hidden = hidden_axes(subscript, x->rank());
    summation.operands.emplace_back(x, spelled_out(subscript, hidden, spare));
    most_hidden = std::max(most_hidden, hidden);
  }
  summation.result = spelled_out(equation.result, most_hidden, spare);
  return summation;
}

/// Where a label stands twice, keeps the diagonal.
Operand without_repeats(Crossing& b, Operand operand) {
  const std::string& labels = operand.labels;
  for (size_t first = 0; first < labels.size(); ++first) {
    const size_t second = labels.find(labels[first], first + 1);
    if (second == std::string::npos) continue;
    Ints order = axis_range(0, std::ssize(labels));
    std::ranges::stable_partition(order, [&](size_t axis) { return axis == first || axis == second; });
    Value* flat = merge_axes(b, b.transpose(operand.value, order), 0, 2);
    Value* size = size_of(b, operand.value, order[0]);
    Value* stride = b.add(size, b.integer(1));
    const std::string rest = std::string(labels).erase(second, 1).erase(first, 1);
    return without_repeats(b, {take(b, flat, b.mul(positions(b, size), stride)), labels[first] + rest});
  }
  return operand;
}

/// Sums over the labels that aren't `needed`, except where a size of 1 broadcasts, which MatMul can't do.
Operand contracted(Builder& b, const Operand& left, const Operand& right, const std::string& needed) {
  const auto stays = [&](char label) {
    return needed.contains(label) ||
           (left.labels.contains(label) && right.labels.contains(label) &&
            left.value->shape()[left.labels.find(label)].differs_from(right.value->shape()[right.labels.find(label)]));
  };
  const std::string added = labels_where(right.labels, [&](char label) { return !left.labels.contains(label); });
  const std::string labels = labels_where(left.labels + added, stays);
  return {einsum(b, fmt::format("{},{}->{}", left.labels, right.labels, labels), {left.value, right.value}), labels};
}

void einsum_by_products(Node& node, Crossing& b) {
  const auto [operands, result] = summation_of(node);
  Operand total = without_repeats(b, operands.at(0));
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    total = contracted(b, total, without_repeats(b, operands[i]), needed);
  }
  b.replace(einsum(b, total.labels + "->" + result, {total.value}));
}

}  // namespace

std::span<const Step> einsum_steps() {
  static constexpr auto kSteps = std::to_array<Step>({introduced(12, "Einsum", einsum_by_products)});
  return kSteps;
}

}  // namespace netgraft::opset
