#include "builder/einsum.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <string>

#include "analysis/equation.hpp"
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

/// A tensor with one label for each axis.
struct Term {
  Value* value;
  std::string labels;
};

std::string filtered(std::string labels, const std::string& others, bool among) {
  std::erase_if(labels, [&](char label) { return others.contains(label) != among; });
  return labels;
}
std::string common(const std::string& labels, const std::string& others) { return filtered(labels, others, true); }
std::string without(const std::string& labels, const std::string& others) { return filtered(labels, others, false); }

bool repeats_a_label(const std::string& labels) {
  return std::ranges::any_of(labels, [&](char label) { return std::ranges::count(labels, label) > 1; });
}

Ints axes_of(const std::string& wanted, const std::string& labels) {
  Ints axes;
  for (const char label : wanted) axes.push_back(static_cast<int64_t>(labels.find(label)));
  return axes;
}

Value* arranged(Builder& b, const Term& term, const std::string& order) {
  return b.transpose(term.value, axes_of(order, term.labels));
}

Term summed_to(Builder& b, const Term& term, const std::string& needed) {
  return {b.reduce("ReduceSum", term.value, axes_of(without(term.labels, needed), term.labels), false),
          common(term.labels, needed)};
}

/// With nothing to sum over, a product that broadcasts.
Value* outer_product(Builder& b, const Term& left, const Term& right, const std::string& output) {
  const auto spread = [&](const Term& term) {
    Value* ordered = arranged(b, term, common(output, term.labels));
    return b.unsqueeze(ordered, axes_of(without(output, term.labels), output));
  };
  return b.op("Mul", {spread(left), spread(right)});
}

Value* contract(Builder& b, Term left, Term right, const std::string& output) {
  const std::string batch = common(common(output, left.labels), right.labels);
  // The side whose axes come first in the output goes on the left, which often saves a transpose.
  const std::string unshared = without(output, batch);
  if (!unshared.empty() && right.labels.contains(unshared[0]) && !right.value->constant) std::swap(left, right);
  const std::string rows = common(unshared, left.labels);
  const std::string columns = common(unshared, right.labels);
  const std::string inner = without(left.value->constant ? right.labels : left.labels, output);
  if (inner.empty()) return outer_product(b, left, right, output);

  const int64_t first = std::ssize(batch);
  Value* lhs = arranged(b, left, batch + rows + inner);
  lhs = merge_axes(b, lhs, first + std::ssize(rows), lhs->rank());
  // Without a batch, MatMul itself takes any number of row axes.
  const bool merges_rows = !batch.empty() || rows.empty();
  if (merges_rows) lhs = merge_axes(b, lhs, first, first + std::ssize(rows));
  Value* rhs = merge_axes(b, arranged(b, right, batch + inner + columns), first, first + std::ssize(inner));
  rhs = merge_axes(b, rhs, first + 1, rhs->rank());

  Value* product = b.op("MatMul", {lhs, rhs});
  if (columns.size() != 1 || (merges_rows && rows.size() != 1)) {
    product = reshape_to(
        b, product,
        b.concat({b.sizes_of(product, axis_range(0, first)), b.sizes_of(left.value, axes_of(rows, left.labels)),
                  b.sizes_of(right.value, axes_of(columns, right.labels))},
                 0));
  }
  return arranged(b, {product, batch + rows + columns}, output);
}

/// Nothing unless every axis can be given a label of its own.
std::optional<std::vector<Term>> labelled(const Strings& subscripts, const Values& operands) {
  std::vector<Term> terms;
  for (const auto& [labels, operand] : std::views::zip(subscripts, operands)) {
    if (!operand->has_rank()) return std::nullopt;
    const size_t hidden = hidden_axes(labels, operand->rank());
    if (hidden > kSpareLabels.size()) return std::nullopt;
    terms.emplace_back(operand, spelled_out(labels, hidden));
    if (repeats_a_label(terms.back().labels)) return std::nullopt;
  }
  return terms;
}

}  // namespace

Value* einsum(Builder& b, std::string_view text, const Values& operands) {
  require(text.contains("->"), "the equation '{}' states no result; add '->' and the result", text);
  const Equation equation(text);
  require(equation.operands.size() == operands.size(), "the equation '{}' is not supported for {} operands", text,
          operands.size());
  const auto terms = labelled(equation.operands, operands);
  if (!terms || terms->size() > 2) return widened_op(b, "Einsum", operands, {{"equation", equation.text()}});
  const Term& left = terms->front();
  const Term& right = terms->back();
  const std::string output =
      spelled_out(equation.result, common(std::string(kSpareLabels), left.labels + right.labels).size());
  if (terms->size() == 1) return arranged(b, summed_to(b, left, output), output);
  Term reduced_left = summed_to(b, left, output + right.labels);
  return contract(b, std::move(reduced_left), summed_to(b, right, output + left.labels), output);
}

}  // namespace netgraft
