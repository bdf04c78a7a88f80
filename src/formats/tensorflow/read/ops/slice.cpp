// Slice and StridedSlice. Whatever part of their bounds is known stays known, so that sizes can be inferred.
#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/slicing.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

/// A size of -1 takes the rest of the axis.
Value* end_of(Builder& b, Value* begin, Value* size) {
  return choose(b, compare(b, "Equal", size, -1), b.integer(INT64_MAX), b.add(begin, size));
}

Outputs slice(Context& c) {
  Value* x = c.input(0);
  const auto length = c.input(2)->type.fixed_shape();
  if (!length && !x->has_rank()) {
    Value* begin = c.cast(c.input(1), DType::Int64);
    return c.op("Slice", {x, begin, end_of(c, begin, c.cast(c.input(2), DType::Int64))});
  }
  std::vector<Span> spans;
  for (const int64_t axis : axis_range(0, x->has_rank() ? x->rank() : element_count(*length))) {
    Value* begin = list_item(c, c.input(1), axis);
    Value* size = list_item(c, c.input(2), axis);
    if (!begin->constant && constant_scalar(size) > 0) {
      // A window of fixed size at a moving place: inference sees that size in a Gather, but not in a Slice.
      x = gather_batched(c, x, c.add(positions(c, size), begin), axis, 0);
    } else {
      spans.emplace_back(axis, begin, as_index_list(c, end_of(c, begin, size)), c.ints({1}));
    }
  }
  return slice_spans(c, x, spans);
}

/// Bit i of each says what entry i of the subscript is.
struct Masks {
  explicit Masks(Context& c)
      : open_begin(c.int_attr("begin_mask", 0)),
        open_end(c.int_attr("end_mask", 0)),
        ellipsis(c.int_attr("ellipsis_mask", 0)),
        new_axis(c.int_attr("new_axis_mask", 0) & ~ellipsis),
        index(c.int_attr("shrink_axis_mask", 0) & ~ellipsis & ~new_axis) {}
  uint64_t open_begin, open_end, ellipsis, new_axis, index;
};

bool has_bit(uint64_t mask, int64_t position) { return ((mask >> position) & 1) != 0; }

/// The axis that `entry` of `count` stands for, where those in `skipped` stand for none. After an ellipsis it is
/// counted from the end, which needs no rank.
int64_t axis_of(int64_t entry, int64_t count, uint64_t ellipsis, uint64_t skipped) {
  const uint64_t before = (uint64_t{1} << entry) - 1;
  if ((ellipsis & before) == 0) return std::popcount(before & ~skipped);
  return -std::popcount(((uint64_t{1} << count) - 1) & ~before & ~skipped);
}

Span span_of(Context& c, const Masks& masks, int64_t entry, int64_t axis) {
  Value* step = list_item(c, c.input(3), entry);
  require(constant_scalar(step) != 0, "a stride is 0");
  Value* is_backward = compare(c, "Less", step, 0);
  Value* end = has_bit(masks.open_end, entry) ? choose(c, is_backward, c.ints({-INT64_MAX}), c.ints({INT64_MAX}))
                                              : list_item(c, c.input(2), entry);
  if (has_bit(masks.open_begin, entry)) return {axis, choose(c, is_backward, c.ints({-1}), c.ints({0})), end, step};
  return empty_if_starting_outside(c, c.input(0), {axis, list_item(c, c.input(1), entry), end, step});
}

Value* index_of(Context& c, int64_t entry, int64_t axis) {
  Value* item = list_item(c, c.input(1), entry);
  if (Value* known = known_index(c, item, c.input(0), axis)) return known;
  // The index was a scalar before it was packed into the subscript.
  const Node* widening = item->produced_by("Cast");
  const Node* packing = (widening != nullptr ? widening->input(0) : item)->produced_by("Unsqueeze");
  const bool is_usable =
      packing != nullptr && is_trackable(packing->input(0)->type) && packing->input(0)->dtype() == c.input(1)->dtype();
  return is_usable ? packing->input(0) : as_index(c, item);
}

Outputs strided_slice(Context& c) {
  Value* x = c.input(0);
  const Masks masks(c);
  const auto length = std::ranges::find_if(c.inputs() | std::views::drop(1),
                                           [](const Value* bounds) { return bounds->type.fixed_shape().has_value(); });
  require(length != c.inputs().end(), "the length of its subscript must be known when converting");
  const int64_t count = (*length)->dim(0).value();
  require(count < 64 && std::popcount(masks.ellipsis) <= 1, "its subscript is too long, or has two ellipses");

  std::vector<Span> spans;
  std::vector<std::pair<int64_t, Value*>> indices;
  Ints new_axes;
  for (int64_t entry = 0; entry < count; ++entry) {
    if (has_bit(masks.new_axis, entry)) new_axes.push_back(axis_of(entry, count, masks.ellipsis, masks.index));
    if (has_bit(masks.new_axis | masks.ellipsis, entry)) continue;
    int64_t axis = axis_of(entry, count, masks.ellipsis, masks.new_axis);
    if (x->has_rank()) axis = normalize_axis(axis, x->rank());
    if (has_bit(masks.index, entry)) {
      indices.emplace_back(axis, index_of(c, entry, axis));
    } else {
      spans.push_back(span_of(c, masks, entry, axis));
    }
  }
  x = slice_spans(c, x, spans);
  // From the middle outwards, so that no removal moves an axis that is still to come.
  std::ranges::sort(indices, std::greater(), [](const auto& index) { return std::abs(index.first); });
  for (const auto& [axis, index] : indices) x = gather_batched(c, x, index, axis, 0);
  return c.unsqueeze(x, new_axes);
}

}  // namespace

Family slice_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Slice", slice},
      {"StridedSlice", strided_slice},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
