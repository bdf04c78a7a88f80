#include "formats/tflite/write/layout.hpp"

#include <ranges>

#include "analysis/kernels/kernels.hpp"
#include "analysis/traits.hpp"
#include "ir/model.hpp"
#include "passes/rewriter.hpp"
#include "passes/rewrites/patterns.hpp"
#include "passes/rewrites/reshaping.hpp"
#include "support/indexed.hpp"

namespace netgraft::tflite {
namespace {

const Node* transposition_before(const Node& reshape) {
  const Node* transpose = sole_producer(reshape.input(0), "Transpose");
  return transpose != nullptr && transpose->input(0)->has_rank() && reshape.output()->has_rank() ? transpose : nullptr;
}

bool gather_instead_of_shuffling(Node& node, Rewriter& r) {
  const Node* transpose = transposition_before(node);
  const Node* split = transpose != nullptr ? sole_producer(transpose->input(0), "Reshape") : nullptr;
  if (split == nullptr || !same_shape(split->input(0), node.output())) return false;
  const Ints permutation = *permutation_of(*transpose);
  Ints swap = axis_range(0, std::ssize(permutation));
  const int64_t axis = std::ranges::mismatch(permutation, swap).in1 - permutation.begin();
  if (axis + 1 >= std::ssize(swap) || axis >= node.output()->rank()) return false;
  std::swap(swap[axis], swap[axis + 1]);
  const Value* x = split->input(0);
  const Value* parts = split->output();
  const auto sizes = to_ints(std::span(parts->shape()).subspan(axis, 2));
  if (permutation != swap || !sizes || x->dim(axis) != element_count(*sizes) ||
      !std::equal(x->shape().begin(), x->shape().begin() + axis, parts->shape().begin()))
    return false;
  constexpr int64_t kMostChannels = 1 << 16;
  if (element_count(*sizes) > kMostChannels) return false;
  const Tensor order = transposed(Tensor::list(axis_range(0, element_count(*sizes))).reshaped(*sizes), {1, 0});
  return r.replace(node, r.gather(split->input(0), r.constant(order.reshaped({order.count()})), axis));
}

/// Axes of a reshape's operand, and those of its result that hold the same elements.
struct AxisGroup {
  /// Of the tensor before the transposition, without those of size 1.
  Ints sources;
  Ints results;
};

std::optional<std::vector<AxisGroup>> groups_of(const Shape& source, const Ints& permutation, const Shape& result) {
  Ints axes = permutation;
  std::erase_if(axes, [&](int64_t axis) { return source[axis] == 1; });
  std::vector<AxisGroup> groups(1);
  Dim taken = 1;
  Dim given = 1;
  auto next = axes.begin();
  for (const auto& [axis, size] : indexed(result)) {
    if (taken == given && size != 1) groups.emplace_back();
    groups.back().results.push_back(axis);
    given = given * size;
    const auto is_short = [&] {
      return taken != given && !(taken.is_constant() && given.is_constant() && taken.value() > given.value());
    };
    for (; is_short() && next != axes.end(); ++next) {
      groups.back().sources.push_back(*next);
      taken = taken * source[*next];
    }
    if (taken == given) taken = given = 1;
  }
  return next == axes.end() && taken == given ? std::optional(groups) : std::nullopt;
}

bool reshape_before_transposing(Node& node, Rewriter& r) {
  const Node* transpose = transposition_before(node);
  if (transpose == nullptr) return false;
  Value* x = transpose->input(0);
  const Shape& shape = node.output()->shape();
  auto groups = groups_of(x->shape(), *permutation_of(*transpose), shape);
  if (!groups || std::ranges::contains(shape, Dim(0))) return false;
  std::ranges::sort(*groups, {}, &AxisGroup::sources);
  Ints sources;
  Ints results;
  for (const AxisGroup& group : *groups) {
    sources.insert(sources.end(), group.sources.begin(), group.sources.end());
    results.insert(results.end(), group.results.begin(), group.results.end());
  }
  Value* y = std::ranges::is_sorted(sources) ? reshaped(r, x, permuted(shape, results)) : nullptr;
  return y != nullptr && r.replace(node, r.transpose(y, inverse_permutation(results)));
}

}  // namespace

bool gather_shuffled_channels(Graph& graph) {
  return apply_rewrites(graph, kLoweringOpset, {.rewrites = {{"shuffle", "Reshape", gather_instead_of_shuffling}}});
}

bool clear_way_for_layout(Graph& graph) {
  const bool has_gathered = gather_shuffled_channels(graph);
  return apply_rewrites(graph, kLoweringOpset,
                        {.rewrites = {{"sink", "Flatten Reshape", reshape_before_transposing}}}) ||
         has_gathered;
}

}  // namespace netgraft::tflite
