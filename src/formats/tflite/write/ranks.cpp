#include "formats/tflite/write/ranks.hpp"

#include <ranges>

#include "analysis/traits.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "ir/model.hpp"

namespace netgraft::tflite {
namespace {

/// The first axis of each group, and then the rank.
using Cuts = Ints;
using AreAlike = std::function<bool(int64_t first, int64_t next)>;

/// The GPU takes axis 0 for the batch, so that is the last to be merged.
Cuts cuts_for(int64_t rank, const AreAlike& joins) {
  Cuts cuts = axis_range(0, rank + 1);
  for (int64_t axis = rank - 1; axis > 0 && std::ssize(cuts) > kGpuRank + 1; --axis) {
    if (joins(axis - 1, axis)) std::erase(cuts, axis);
  }
  return cuts;
}

int64_t group_of(const Cuts& cuts, int64_t axis) { return std::ranges::upper_bound(cuts, axis) - cuts.begin() - 1; }

Value* grouped(Builder& b, Value* x, const Cuts& cuts) {
  x = with_rank(b, x, cuts.back());
  for (size_t group = cuts.size() - 1; group > 0; --group) {
    if (cuts[group] - cuts[group - 1] > 1) x = merge_axes(b, x, cuts[group - 1], cuts[group]);
  }
  return x;
}

class Reduction {
 public:
  explicit Reduction(Node& node) : node_(node), b_(Builder::before(node, kLoweringOpset)), x_(node.input(0)) {}

  /// Empty if nothing can be merged.
  Values results() {
    if (is_broadcasting(node_)) return broadcasting();
    if (node_.is("Transpose")) return transposition();
    if (is_unary_elementwise(node_) ||
        (is_quantization(node_) && product(node_.input(1)->shape()) == 1 && !x_->constant))
      return around({}, [&](Values operands, const Ints&) { return again(std::move(operands), node_.attributes); });
    if (is_reduction(node_) && reduced_axes(node_)) return reduction(*reduced_axes(node_));
    if (node_.is("Concat") || node_.is("Split") || node_.is("Softmax") ||
        (node_.is("Gather") && node_.input(1)->rank() <= 1))
      return along_axis();
    if (node_.is("Slice") && slice_ranges(node_)) return slice(*slice_ranges(node_));
    return node_.is("Pad") && pads_of(node_).and_then(to_ints) ? pad(*to_ints(*pads_of(node_))) : Values();
  }

  Builder& builder() { return b_; }

 private:
  Values again(Values operands, const Attributes& attributes) {
    return b_.op_n(node_.op, std::move(operands), node_.output_count(), attributes);
  }

  /// `work` gets the merged operands, and the new places of the axes that must stay alone.
  Values around(const Ints& alone, const std::function<Values(Values, const Ints&)>& work) {
    const Cuts cuts = cuts_for(x_->rank(), [&](int64_t a, int64_t b) {
      return !std::ranges::contains(alone, a) && !std::ranges::contains(alone, b);
    });
    if (std::ssize(cuts) > x_->rank()) return {};
    Values operands = node_.inputs();
    for (Value*& x : operands | std::views::take(node_.is("Concat") ? operands.size() : 1)) x = grouped(b_, x, cuts);
    return work(operands, alone | std::views::transform([&](int64_t axis) { return group_of(cuts, axis); }) |
                              std::ranges::to<Ints>());
  }

  Values along_axis() {
    const int64_t axis = normalize_axis(node_.attributes.integer("axis", node_.is("Softmax") ? -1 : 0), x_->rank());
    return around({axis}, [&](Values operands, const Ints& places) {
      Attributes attributes = node_.attributes;
      attributes.set({"axis", places[0]});
      return again(std::move(operands), attributes);
    });
  }

  Values slice(std::vector<SliceRange> ranges) {
    if (!std::ranges::all_of(
            ranges, [](const SliceRange& range) { return range.start.is_constant() && range.end.is_constant(); }))
      return {};
    return around(ranges | std::views::transform(&SliceRange::axis) | std::ranges::to<Ints>(),
                  [&](const Values& operands, const Ints& places) {
                    for (const auto& [range, place] : std::views::zip(ranges, places)) range.axis = place;
                    return Values{b_.slice(operands[0], ranges)};
                  });
  }

  Values pad(const Ints& pads) {
    const int64_t rank = x_->rank();
    Ints padded = all_axes(x_);
    std::erase_if(padded, [&](int64_t axis) { return pads[axis] == 0 && pads[rank + axis] == 0; });
    return around(padded, [&](const Values& operands, const Ints& places) {
      Ints amounts(2 * operands[0]->rank());
      for (const auto [axis, place] : std::views::zip(padded, places))
        std::tie(amounts[place], amounts[operands[0]->rank() + place]) = std::pair(pads[axis], pads[rank + axis]);
      return Values{b_.pad(operands[0], amounts, node_.attributes.text("mode", "constant"), node_.input(2))};
    });
  }

  Values reduction(const Ints& axes) {
    const auto is_reduced = [&](int64_t axis) { return std::ranges::contains(axes, axis); };
    const Cuts cuts = cuts_for(x_->rank(), [&](int64_t a, int64_t b) { return is_reduced(a) == is_reduced(b); });
    if (std::ssize(cuts) > x_->rank() || axes.empty()) return {};
    Ints groups = axis_range(0, std::ssize(cuts) - 1);
    std::erase_if(groups, [&](int64_t group) { return !is_reduced(cuts[group]); });
    return {b_.reduce(node_.op, grouped(b_, x_, cuts), groups, true)};
  }

  Values broadcasting() {
    const Value* y = node_.output();
    const auto joins = [&](int64_t a, int64_t b) {
      return std::ranges::all_of(node_.inputs(), [&](const Value* x) {
        const auto size = [&](int64_t axis) {
          return axis < y->rank() - x->rank() ? Dim(1) : x->dim(axis - y->rank());
        };
        return (size(a) == 1 && size(b) == 1) || (size(a) == y->dim(a) && size(b) == y->dim(b));
      });
    };
    // An axis of size 1 would join both its neighbours, which may not go together.
    Cuts cuts =
        cuts_for(y->rank(), [&](int64_t a, int64_t b) { return y->dim(a) != 1 && y->dim(b) != 1 && joins(a, b); });
    for (int64_t axis = y->rank() - 1; axis >= 0 && std::ssize(cuts) > kGpuRank + 1; --axis) {
      if (y->dim(axis) == 1) std::erase(cuts, axis == 0 ? cuts[1] : axis);
    }
    Values operands = node_.inputs();
    if (std::ssize(cuts) > kGpuRank + 1 && needs_four_axes()) {
      operands = broadcast_together(b_, operands);
      cuts = {0, y->rank()};
    }
    if (std::ssize(cuts) > y->rank()) return {};
    for (Value*& x : operands) x = x->rank() == 0 ? x : grouped(b_, x, cuts);
    return again(operands, node_.attributes);
  }

  /// In the runtimes that apps ship.
  bool needs_four_axes() const {
    const bool is_arithmetic = node_.is("Add") || node_.is("Sub") || node_.is("Mul") || node_.is("Div");
    return !is_arithmetic || node_.output()->rank() > kGpuRank + 1;
  }

  /// Each step brings the longest run of axes that it can to its place, by swapping two neighbouring groups of four.
  Values transposition() {
    const Ints wanted = *permutation_of(node_);
    Ints order = all_axes(x_);
    Ints goal = wanted;
    for (Ints* axes : {&order, &goal}) std::erase_if(*axes, [&](int64_t axis) { return x_->dim(axis) == 1; });
    const auto size_of_group = [&](auto first, auto last) {
      return as_index_list(b_, count_along(b_, x_, Ints(first, last)));
    };
    Value* y = x_;
    while (order != goal) {
      const auto [place, next] = std::ranges::mismatch(order, goal);
      const auto start = std::ranges::find(order, *next);
      const auto end = std::mismatch(start, order.end(), next, goal.end()).first;
      const Values sizes{size_of_group(order.begin(), place), size_of_group(place, start), size_of_group(start, end),
                         size_of_group(end, order.end())};
      y = b_.transpose(b_.reshape(y, b_.concat(sizes, 0)), {0, 2, 1, 3});
      std::rotate(place, start, end);
    }
    return {y};
  }

  Node& node_;
  Builder b_;
  Value* x_;
};

/// Whether each dimension of the result is a number, or one of an operand's.
std::optional<std::vector<std::pair<Value*, int64_t>>> sources_of_sizes(const Value& result) {
  std::vector<std::pair<Value*, int64_t>> sources;
  for (const Dim size : result.shape()) {
    auto& source = sources.emplace_back();
    for (Value* x : result.producer()->inputs()) {
      if (x == nullptr || size.is_constant() || !std::ranges::contains(x->shape(), size)) continue;
      source = {x, std::ranges::find(x->shape(), size) - x->shape().begin()};
    }
    if (source.first == nullptr && !size.is_constant()) return std::nullopt;
  }
  return sources;
}

}  // namespace

bool reduce_rank(Node& node) {
  const auto has_rank = [](const Value* x) { return x == nullptr || (x->type.is_tensor() && x->has_rank()); };
  if (node.input(0) == nullptr || node.output_count() == 0 || !std::ranges::all_of(node.inputs(), has_rank) ||
      !std::ranges::all_of(node.outputs(), has_rank))
    return false;
  if ((is_broadcasting(node) ? node.output() : node.input(0))->rank() <= kGpuRank) return false;
  if (!std::ranges::all_of(node.outputs(), [](const Value* y) { return sources_of_sizes(*y).has_value(); }))
    return false;
  Reduction reduction(node);
  Values results = reduction.results();
  Builder& b = reduction.builder();
  for (const auto& [result, output] : std::views::zip(results, node.outputs())) {
    Values sizes{b.ints({})};
    const auto sources = *sources_of_sizes(*output);
    for (const auto& [size, source] : std::views::zip(output->shape(), sources))
      sizes.push_back(source.first != nullptr ? b.sizes_of(source.first, {source.second}) : b.ints({size.value()}));
    result = b.reshape(result, b.concat(sizes, 0));
  }
  if (!results.empty()) replace_outputs(node, results);
  return !results.empty();
}

}  // namespace netgraft::tflite
