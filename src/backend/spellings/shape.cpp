// Shapes, and the operators that only move elements.
#include <ranges>
#include "analysis/infer.hpp"
#include "backend/spellings.hpp"
#include "passes/opset/tools.hpp"
#include "support/indexed.hpp"

namespace netgraft::spellings {
namespace {

Outputs constant(Mapping& c) {
  const auto content = content_of_constant(c.node);
  require(content.has_value(), "sparse tensors are not supported");
  return c.constant(*content);
}

Outputs size(Mapping& c) { return count_along(c, c.input(), all_axes(c.input())); }

/// The shape after a Squeeze or an Unsqueeze whose axes come at run time.
Value* shape_for_axes(Mapping& c) {
  Value* x = c.input();
  const bool squeezes = c.node.op == "Squeeze";
  const int64_t count = length_of_list(c.input(1), "axes");
  const int64_t rank = squeezes ? x->rank() - count : x->rank() + count;
  Value* longer_rank = c.integer(std::max(rank, x->rank()));
  Value* marks = one_hot_mask(c, opset::from_front(c, c.input(1), longer_rank), longer_rank, -1);
  Value* is_kept = c.sub(c.integer(1), c.reduce("ReduceMax", c.cast(marks, DType::Int64), {0}, false));
  // For each axis of the longer shape its place in the shorter one, counted from 1, or else 0.
  Value* places = c.mul(c.op("CumSum", {is_kept, c.integer(0)}), is_kept);
  if (!squeezes) return c.gather(c.concat({c.ints({1}), c.shape_of(x)}, 0), places);
  Value* is_there = c.op("Equal", {c.unsqueeze(c.ints(axis_range(1, rank + 1)), {1}), places});
  return c.reduce("ReduceSum", c.mul(c.cast(is_there, DType::Int64), c.shape_of(x)), {1}, false);
}

Outputs fill(Mapping& c) {
  Value* value = c.constant(fill_value(c.node));
  return c.op("Expand", {value, c.input()});
}

Value* padded_along(Mapping& c, Value* x, int64_t axis, Value* before, Value* after, const std::string& mode) {
  Value* filler = c.node.input(2) != nullptr ? as_scalar(c, c.input(2)) : c.scalar_like(x, 0);
  if (mode == "constant" && constant_scalar(before) >= 0 && constant_scalar(after) >= 0) {
    const auto border = [&](Value* width) {
      const Values sizes{c.sizes_of(x, axis_range(0, axis)), as_index_list(c, width),
                         c.sizes_of(x, axis_range(axis + 1, x->rank()))};
      return c.fill(c.concat(sizes, 0), filler);
    };
    return c.concat({border(before), x, border(after)}, axis);
  }
  Value* size = size_of(c, x, axis);
  if (mode != "constant") return c.gather(x, padding_sources(c, mode, size, before, after), axis);
  Value* places = c.op("Range", {c.op("Neg", {before}), c.add(size, after), c.integer(1)});
  Value* nearest = c.op("Min", {c.op("Max", {places, c.integer(0)}), c.sub(size, c.integer(1))});
  Value* y = c.gather(x, nearest, axis);
  Value* is_inside = c.unsqueeze(c.op("Equal", {places, nearest}), axis_range(1, x->rank() - axis));
  return c.where(is_inside, y, filler);
}

Outputs pad(Mapping& c) {
  Value* x = c.input();
  const std::string mode = c.attributes.text("mode", "constant");
  const Ints axes = c.node.input(3) != nullptr ? normalize_axes(c.known_ints(3, "axes"), x->rank()) : all_axes(x);
  for (const auto& [i, axis] : indexed(axes)) {
    const Values sides{c.gather(c.input(1), c.integer(i)), c.gather(c.input(1), c.integer(i + std::ssize(axes)))};
    if (constant_scalar(sides[0]) != 0 || constant_scalar(sides[1]) != 0)
      x = padded_along(c, x, axis, sides[0], sides[1], mode);
  }
  return x;
}

Outputs space_to_depth(Mapping& c) {
  const int64_t block = c.attributes.integer("blocksize");
  return merge_axes(
      c, c.transpose(split_axis(c, split_axis(c, c.input(), 3, -1, block), 2, -1, block), {0, 3, 5, 1, 2, 4}), 1, 4);
}

Outputs eye(Mapping& c) {
  Value* rows = c.op("Add", {positions(c, size_of(c, c.input(), 0), 1), c.integer(c.attributes.integer("k", 0))});
  return c.cast(c.op("Equal", {rows, positions(c, size_of(c, c.input(), 1))}), c.output()->dtype());
}

Outputs change_unit_axes(Mapping& c) {
  require(c.node.input(1) != nullptr,
          "for {} its axes must be known when converting; fix the dimensions with --input-shapes", c.rules.title);
  return c.reshape(c.input(), shape_for_axes(c));
}

Outputs split(Mapping& c) {
  Value* x = c.input();
  const int64_t axis = c.axis(0);
  const int64_t count = std::ssize(c.node.outputs());
  Value* even = c.op("Div", {c.op("Add", {c.sizes_of(x, {axis}), c.ints({count - 1})}), c.ints({count})});
  Values parts;
  Value* start = c.ints({0});
  for (int64_t i = 0; i < count; ++i) {
    Value* end = c.add(start, c.node.input(1) != nullptr ? list_item(c, c.input(1), i) : even);
    parts.push_back(c.op("Slice", {x, std::exchange(start, end), end, c.ints({axis})}));
  }
  return parts;
}

Outputs depth_to_space(Mapping& c) {
  const int64_t block = c.attributes.integer("blocksize");
  Value* x = c.attributes.text("mode", "DCR") == "DCR" ? shuffle_channels(c, c.input(), block * block) : c.input();
  Value* blocks = split_axis(c, split_axis(c, x, 1, -1, block * block), 2, block, block);
  return merge_axes(c, merge_axes(c, c.transpose(blocks, {0, 1, 4, 2, 5, 3}), 4, 6), 2, 4);
}

}  // namespace

Value* clamped_place(Builder& b, Value* place, Value* size, Value* lowest, Value* highest) {
  if (!is_non_negative(place))
    place =
        b.op("Where", {compare(b, "Less", place, 0), b.add(b.op("Max", {place, b.ints({-INT32_MAX})}), size), place});
  return b.op("Min", {b.op("Max", {place, lowest}), highest});
}

Mappers shape_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Constant", constant},
      {"Size", size, Takes::Anything},
      {"Squeeze Unsqueeze", change_unit_axes},
      {"Split", split},
      {"ConstantOfShape", fill},
      {"Pad", pad},
      {"DepthToSpace", depth_to_space},
      {"SpaceToDepth", space_to_depth},
      {"EyeLike", eye, Takes::Anything},
      {"CenterCropPad ReverseSequence Trilu", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::spellings
