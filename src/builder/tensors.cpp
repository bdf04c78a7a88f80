#include "builder/tensors.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "platform/error.hpp"

namespace netgraft {

Ints all_axes(const Value* x) { return axis_range(0, x->rank()); }

Ints spatial_axes(const Value* image) {
  require(image->rank() > 2, "its operand should have spatial axes, but has shape {}", to_string(image->shape()));
  return axis_range(2, image->rank());
}

Ints distinct_axes(const Ints& axes, const Value* x) {
  std::set<int64_t> distinct;
  for (const int64_t axis : axes) distinct.insert(normalize_axis(axis, x->rank()));
  return {distinct.begin(), distinct.end()};
}

int64_t length_of_list(const Value* list, std::string_view what) {
  require(list->dim(0).is_constant(), "the number of its {} must be known when converting; fix it with --input-shapes",
          what);
  return list->dim(0).value();
}

Value* as_scalar(Builder& b, Value* x) { return x->has_rank() && x->rank() == 0 ? x : b.reshape(x, Ints()); }

Value* flattened(Builder& b, Value* x) { return x->has_rank() && x->rank() == 1 ? x : b.reshape(x, Ints{-1}); }

Value* with_rank(Builder& b, Value* x, int64_t rank) {
  return b.unsqueeze(x, axis_range(0, std::max<int64_t>(rank - x->rank(), 0)));
}

Value* with_axes_last(Builder& b, Value* x, const Ints& axes) {
  const Ints moved = normalize_axes(axes, x->rank());
  Ints order = all_axes(x);
  std::erase_if(order, [&](int64_t axis) { return std::ranges::contains(moved, axis); });
  require(order.size() + moved.size() == x->shape().size(), "it names an axis twice");
  order.insert(order.end(), moved.begin(), moved.end());
  return b.transpose(x, order);
}

Value* split_axis(Builder& b, Value* x, int64_t axis, int64_t first, int64_t second) {
  Value* size = b.sizes_of(x, {axis});
  const Values sizes{b.sizes_of(x, axis_range(0, axis)), first < 0 ? b.div(size, b.integer(second)) : b.ints({first}),
                     second < 0 ? b.div(size, b.integer(first)) : b.ints({second}),
                     b.sizes_of(x, axis_range(axis + 1, x->rank()))};
  return reshape_to(b, x, b.concat(sizes, 0));
}

Value* shuffle_channels(Builder& b, Value* x, int64_t groups) {
  return merge_axes(b, swapped(b, split_axis(b, x, 1, groups, -1), 1, 2), 1, 3);
}

Value* along_channels(Builder& b, Value* vector, const Value* x) {
  return b.unsqueeze(vector, axis_range(1, x->rank() - 1));
}

Value* widened(Builder& b, Value* x) { return b.cast(x, widely_supported(x->dtype())); }

Value* times(Builder& b, Value* x, double factor) { return factor == 1 ? x : b.mul(x, b.scalar_like(x, factor)); }

Value* sum_of(Builder& b, const Values& terms) {
  Value* total = terms.at(0);
  for (size_t i = 1; i < terms.size(); ++i) total = b.add(total, terms[i]);
  return total;
}

Value* stacked_last(Builder& b, Values parts) {
  for (Value*& part : parts) part = b.unsqueeze(part, {-1});
  return b.concat(parts, -1);
}

Values broadcast_together(Builder& b, Values tensors) {
  const auto differs = [&](const Value* x) { return !x->has_rank() || x->type.shape != tensors[0]->type.shape; };
  if (std::ranges::none_of(tensors, differs)) return tensors;
  Value* widest = tensors[0];
  for (size_t i = 1; i < tensors.size(); ++i) widest = b.op("Expand", {widest, b.shape_of(tensors[i])});
  Value* shape = b.shape_of(widest);
  for (Value*& x : tensors) x = x->has_rank() && x->type.shape == widest->type.shape ? x : b.op("Expand", {x, shape});
  return tensors;
}

Values grid_of(Builder& b, const Values& vectors) {
  if (vectors.size() == 1) return {vectors[0]};
  Values sizes;
  for (Value* vector : vectors) sizes.push_back(b.shape_of(vector));
  Value* shape = b.concat(sizes, 0);
  Values grid;
  for (Value* vector : vectors) {
    grid.push_back(b.op("Expand", {b.unsqueeze(vector, axis_range(1, std::ssize(vectors) - std::ssize(grid))), shape}));
  }
  return grid;
}

Value* zeros_of(Builder& b, const Type& type) {
  Ints sizes;
  for (const Dim size : type.shape.value_or(Shape())) sizes.push_back(size.constant().value_or(0));
  return b.fill(b.ints(sizes), b.scalar(type.dtype, 0));
}

Value* empty_sequence_of(Builder& b, const Type& item) {
  if (!item.shape) return b.op("SequenceEmpty", {}, {{"dtype", item.dtype}});
  // SequenceEmpty can't state a shape, and without one nothing would know the rank of what is read later.
  Value* sequence = b.op("SequenceErase", {b.op("SequenceConstruct", {zeros_of(b, item)})});
  sequence->type.shape = item.shape;
  return sequence;
}

Value* swapped(Builder& b, Value* x, int64_t first, int64_t second) {
  if (x->rank() == 0) return x;
  Ints order = all_axes(x);
  std::swap(order[normalize_axis(first, x->rank())], order[normalize_axis(second, x->rank())]);
  return b.transpose(x, order);
}

Ints moved_axes(int64_t rank, const Ints& from, const Ints& to) {
  Ints order(rank, -1);
  for (const auto& [axis, place] : std::views::zip(normalize_axes(from, rank), normalize_axes(to, rank))) {
    require(order[place] == -1 && !std::ranges::contains(order, axis), "it repeats an axis");
    order[place] = axis;
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!std::ranges::contains(order, axis)) *std::ranges::find(order, -1) = axis;
  }
  return order;
}

}  // namespace netgraft
