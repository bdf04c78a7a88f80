// Einsum as transposes, sums and matrix products, from left to right.
#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "passes/opset/tools.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace netgraft::opset {
namespace {

/// A tensor with one label for each axis.
struct Term {
  Value* value;
  std::string labels;

  bool has(char label) const { return labels.contains(label); }
  Ints axes_of(std::string_view wanted) const {
    Ints axes;
    for (const char label : wanted) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return axes;
  }
};

template <typename Predicate>
std::string labels_where(std::string labels, const Predicate& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

/// The axes under an ellipsis are labelled with control characters, counting down to the last, so that they align.
std::string ellipsis_labels(int64_t count) {
  require(count >= 0 && count < ' ', "its equation doesn't fit the ranks of its operands");
  std::string labels;
  for (; count > 0; --count) labels += static_cast<char>(count);
  return labels;
}

std::string spelled_out(std::string_view text, int64_t ellipsis_rank) {
  std::string labels(text);
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  require(std::ranges::all_of(labels, [](unsigned char label) { return std::isalpha(label) != 0; }),
          "its equation is malformed");
  return dots == std::string::npos ? labels : labels.insert(dots, ellipsis_labels(ellipsis_rank));
}

struct Equation {
  std::vector<Term> terms;
  std::string result;
};

Equation parse_equation(const Node& node) {
  std::string text = node.attributes.text("equation");
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const auto operands = split(std::string_view(text).substr(0, arrow), ',');
  require(operands.size() == node.inputs().size(), "its equation doesn't fit its {} operands", node.inputs().size());
  Equation equation;
  std::string all;
  int64_t ellipsis_rank = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    Value* x = node.required_input(i);
    const int64_t hidden = operands[i].contains("...") ? x->rank() + 3 - std::ssize(operands[i]) : 0;
    const Term& term = equation.terms.emplace_back(x, spelled_out(operands[i], hidden));
    require(std::ssize(term.labels) == x->rank(), "its equation doesn't fit the ranks of its operands");
    ellipsis_rank = std::max(ellipsis_rank, hidden);
    all += term.labels;
  }
  if (arrow != std::string::npos) {
    equation.result = spelled_out(std::string_view(text).substr(arrow + 2), ellipsis_rank);
  } else {
    std::string singles =
        labels_where(all, [&](char label) { return label >= ' ' && std::ranges::count(all, label) == 1; });
    std::ranges::sort(singles);
    equation.result = ellipsis_labels(ellipsis_rank) + singles;
  }
  const auto is_sound = [&](char label) {
    return all.contains(label) && std::ranges::count(equation.result, label) == 1;
  };
  require(std::ranges::all_of(equation.result, is_sound), "its equation is malformed");
  return equation;
}

Value* arranged(Builder& b, const Term& term, std::string_view order) {
  return b.transpose(term.value, term.axes_of(order));
}

/// One size for each group of labels: the product of its members', or 1.
Value* grouped_sizes(Builder& b, const Term& term, const Strings& groups) {
  Values sizes;
  for (const std::string& group : groups) {
    Value* size = nullptr;
    for (const int64_t axis : term.axes_of(group)) {
      Value* factor = b.sizes_of(term.value, {axis});
      size = size != nullptr ? b.mul(size, factor) : factor;
    }
    sizes.push_back(size != nullptr ? size : b.ints({1}));
  }
  return b.concat(sizes, 0);
}

/// One axis for each label of `batch`, and then one each for `rows` and `columns`.
Value* as_matrices(Builder& b, const Term& term, const std::string& batch, const std::string& rows,
                   const std::string& columns) {
  Value* x = arranged(b, term, batch + rows + columns);
  if (rows.size() == 1 && columns.size() == 1) return x;
  Strings groups;
  for (const char label : batch) groups.emplace_back(1, label);
  groups.insert(groups.end(), {rows, columns});
  return b.reshape(x, grouped_sizes(b, term, groups));
}

/// Where a label stands twice, keeps the diagonal.
Term without_repeats(Crossing& b, Term term) {
  for (size_t first = 0; first < term.labels.size(); ++first) {
    const char label = term.labels[first];
    const size_t second = term.labels.find(label, first + 1);
    if (second == std::string::npos) continue;
    Term apart = term;
    apart.labels[second] = '#';
    std::string rest = term.labels;
    rest.erase(second, 1).erase(first, 1);
    Ints order = axis_range(0, std::ssize(term.labels));
    std::ranges::stable_partition(order, [&](size_t axis) { return axis != first && axis != second; });
    Values sizes;
    for (size_t i = 0; i < rest.size(); ++i) sizes.push_back(b.sizes_of(term.value, {order[i]}));
    sizes.push_back(grouped_sizes(b, apart, {{label, '#'}}));
    Value* flat = b.reshape(b.transpose(term.value, order), b.concat(sizes, 0));
    Value* size = size_of(b, term.value, static_cast<int64_t>(first));
    Value* positions = iota(b, size);
    Value* diagonal = take(b, flat, b.mul(positions, b.add(size, b.integer(1))), std::ssize(rest));
    return without_repeats(b, {diagonal, rest + label});
  }
  return term;
}

Term summed_except(Builder& b, const Term& term, std::string_view kept) {
  const Ints axes = term.axes_of(labels_where(term.labels, [&](char label) { return !kept.contains(label); }));
  return {b.reduce("ReduceSum", term.value, axes, false),
          labels_where(term.labels, [&](char label) { return kept.contains(label); })};
}

Term multiplied(Builder& b, const Term& left, const Term& right) {
  const std::string labels = left.labels + labels_where(right.labels, [&](char label) { return !left.has(label); });
  const auto spread = [&](const Term& term) {
    const Term all{nullptr, labels};
    Value* x = arranged(b, term, labels_where(labels, [&](char label) { return term.has(label); }));
    return b.unsqueeze(x, all.axes_of(labels_where(labels, [&](char label) { return !term.has(label); })));
  };
  return {b.op("Mul", {spread(left), spread(right)}), labels};
}

/// Labels that the two don't share are all in `kept`.
Term contracted(Builder& b, const Term& left, const Term& right, std::string_view kept) {
  const std::string batch =
      labels_where(left.labels, [&](char label) { return right.has(label) && kept.contains(label); });
  const std::string inner = labels_where(left.labels, [&](char label) { return !kept.contains(label); });
  const auto broadcasts = [&](char label) {
    return left.value->dim(left.labels.find(label)).differs_from(right.value->dim(right.labels.find(label)));
  };
  if (inner.empty() || std::ranges::any_of(inner, broadcasts))
    return summed_except(b, multiplied(b, left, right), kept);
  const std::string rows = labels_where(left.labels, [&](char label) { return !right.has(label); });
  const std::string columns = labels_where(right.labels, [&](char label) { return !left.has(label); });
  // MatMul takes further leading axes as they are when the other operand is one matrix.
  const bool stacks_rows = batch.empty() && rows.size() > 1;
  const std::string leading = stacks_rows ? rows.substr(0, rows.size() - 1) : batch;
  const std::string merged = stacks_rows ? rows.substr(rows.size() - 1) : rows;
  Value* y =
      b.op("MatMul", {as_matrices(b, left, leading, merged, inner), as_matrices(b, right, batch, inner, columns)});
  if (merged.size() != 1 || columns.size() != 1) {
    Values sizes{b.sizes_of(y, axis_range(0, std::ssize(leading))), b.sizes_of(left.value, left.axes_of(merged)),
                 b.sizes_of(right.value, right.axes_of(columns))};
    std::erase_if(sizes, [](const Value* part) { return part->dim(0) == 0; });
    y = b.reshape(y, sizes.empty() ? b.ints({}) : b.concat(sizes, 0));
  }
  return {y, batch + rows + columns};
}

void einsum(Node& node, Crossing& b) {
  auto [terms, result] = parse_equation(node);
  Term total = without_repeats(b, terms.at(0));
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string kept = result;
    for (size_t later = i + 1; later < terms.size(); ++later) kept += terms[later].labels;
    const Term right = summed_except(b, without_repeats(b, terms[i]), kept + total.labels);
    total = contracted(b, summed_except(b, total, kept + right.labels), right, kept);
  }
  b.replace(arranged(b, summed_except(b, total, result), result));
}

constexpr auto kSteps = std::to_array<Step>({introduced(12, "Einsum", einsum)});

}  // namespace

std::span<const Step> einsum_steps() { return kSteps; }

}  // namespace netgraft::opset
