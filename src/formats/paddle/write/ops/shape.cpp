// Shapes, and the operators that only move elements.
#include <ranges>

#include "analysis/infer.hpp"
#include "formats/paddle/write/mapping.hpp"
#include "passes/opset/tools.hpp"

namespace netgraft::paddle {
namespace {

Outputs constant(Mapping& c) {
  const auto content = content_of_constant(c.node);
  require(content.has_value(), "sparse tensors are not supported");
  return c.constant(*content);
}

Outputs shape(Mapping& c) {
  Value* x = c.input();
  if (const auto known = c.output()->known_content()) return c.constant(*known);
  if (is_float(x->dtype()) && bit_width(x->dtype()) < 32) x = c.cast(x, DType::Float32);
  Value* all =
      c.cast(c.emit_as({DType::Int32, Shape{x->rank()}}, "shape", {x->dtype() == DType::Int16 ? widened(c, x) : x}),
             DType::Int64);
  const auto [first, last] = shape_span(c.node);
  return last - first == x->rank() ? all : c.slice(all, 0, first, last);
}

Outputs size(Mapping& c) { return count_along(c, c.input(), all_axes(c.input())); }

/// Where its operand is empty, Paddle 3 takes a 0 in the target for a size, and not for "as before". So a 0 stays only
/// for an operand's one dynamic axis, where both mean the same.
Value* unambiguous_target(Mapping& c) {
  Value* x = c.input();
  Value* target = c.input(1);
  const auto entries = elements_of(target);
  if (c.attributes.flag("allowzero") || !entries || !std::ranges::contains(*entries, Dim(0))) return target;
  const bool has_one_dynamic_axis = std::ranges::count(stated_sizes(x), -1) == 1;
  Values parts;
  for (const auto& [axis, entry] : std::views::enumerate(*entries)) {
    if (entry != 0) {
      parts.push_back(entry.is_constant() ? c.ints({entry.value()}) : list_item(c, target, axis));
    } else {
      parts.push_back(has_one_dynamic_axis && !x->dim(axis).is_constant() ? c.ints({0}) : c.sizes_of(x, {axis}));
    }
  }
  return c.concat(parts, 0);
}

Outputs reshape(Mapping& c) {
  Value* x = c.input();
  if (const auto fixed = c.output()->type.fixed_shape(); fixed && !std::ranges::contains(*fixed, 0))
    return c.emit("reshape", {x, c.ints(*fixed)});
  require(!c.attributes.flag("allowzero") || !std::ranges::contains(c.output()->shape(), Dim(0)),
          "Paddle can't reshape to a size of 0");
  return c.emit("reshape", {x, c.sizes(unambiguous_target(c))});
}

Outputs flatten(Mapping& c) {
  Value* x = c.input();
  const int64_t given = c.attributes.integer("axis", 1);
  const int64_t axis = given < 0 ? given + x->rank() : given;
  if (axis == 1 && x->rank() > 1) return c.emit("flatten", {x}, {{"start_axis", 1}, {"stop_axis", x->rank() - 1}});
  return merge_axes(c, merge_axes(c, x, axis, x->rank()), 0, axis);
}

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

Outputs change_unit_axes(Mapping& c) {
  const auto axes = unit_axes(c.node);
  if (!axes && c.node.input(1) != nullptr) return c.reshape(c.input(), shape_for_axes(c));
  require(axes.has_value(), "for Paddle its axes must be known when converting; fix the sizes with --input-shapes");
  const Node* opposite = c.input()->produced_by(c.node.op == "Squeeze" ? "Unsqueeze" : "Squeeze");
  if (opposite != nullptr && unit_axes(*opposite) == axes) return opposite->input(0);
  return axes->empty() ? c.input()
                       : c.emit(c.node.op == "Squeeze" ? "squeeze" : "unsqueeze", {c.input()}, {{"axes", *axes}});
}

Outputs transpose(Mapping& c) {
  return c.input()->rank() < 2 ? c.input() : c.emit("transpose", {c.input()}, {{"perm", *permutation_of(c.node)}});
}

Outputs concat(Mapping& c) {
  Values parts = c.node.inputs();
  std::erase_if(parts, [&](const Value* part) { return part->dim(c.axis(0)) == 0; });
  return parts.size() < 2 ? (parts.empty() ? c.input() : parts[0]) : c.emit("concat", parts, {{"axis", c.axis(0)}});
}

Outputs split(Mapping& c) {
  Value* x = c.input();
  const int64_t axis = c.axis(0);
  const int64_t count = std::ssize(c.node.outputs());
  std::vector<Type> types;
  Ints sections;
  for (const Value* part : c.node.outputs()) {
    types.push_back(part->type);
    sections.push_back(part->has_rank() ? part->dim(axis).constant().value_or(0) : 0);
  }
  if (count > 1 && !std::ranges::contains(sections, 0))
    return emit(c, types, "split", {x}, {{"sections", sections}, {"axis", axis}});
  Value* even = c.op("Div", {c.op("Add", {c.sizes_of(x, {axis}), c.ints({count - 1})}), c.ints({count})});
  Values parts;
  Value* start = c.ints({0});
  for (int64_t i = 0; i < count; ++i) {
    Value* end = c.add(start, c.node.input(1) != nullptr ? list_item(c, c.input(1), i) : even);
    parts.push_back(c.op("Slice", {x, std::exchange(start, end), end, c.ints({axis})}));
  }
  return parts;
}

/// Counted from the front, and kept within `lowest` and `highest`.
Value* clamped(Builder& b, Value* place, Value* size, Value* lowest, Value* highest) {
  if (!is_non_negative(place))
    place =
        b.op("Where", {compare(b, "Less", place, 0), b.add(b.op("Max", {place, b.ints({-INT32_MAX})}), size), place});
  return b.op("Min", {b.op("Max", {place, lowest}), highest});
}

Outputs slice(Mapping& c) {
  Value* x = c.input();
  const int64_t count = length_of_list(c.input(1), "starts");
  const Ints axes =
      normalize_axes(c.node.input(3) != nullptr ? c.known_ints(3, "axes") : axis_range(0, count), x->rank());
  Ints dense_axes;
  Values starts;
  Values ends;
  for (int64_t i = 0; i < count; ++i) {
    Value* step = c.node.input(4) != nullptr ? list_item(c, c.input(4), i) : c.ints({1});
    const bool is_dense = constant_scalar(step) == 1;
    const bool is_whole = x->dim(axes[i]) == c.output()->dim(axes[i]);
    if (is_dense && is_whole) continue;
    Value* size = c.sizes_of(x, {axes[i]});
    Value* start = list_item(c, c.input(1), i);
    Value* end = list_item(c, c.input(2), i);
    const auto as_int32 = [&](Value* place) {
      return c.ints({std::clamp<int64_t>(place->constant->ints()[0], -INT32_MAX, INT32_MAX)});
    };
    // Paddle Inference doesn't clamp a start that lies before the axis.
    if (is_dense && constant_scalar(start) >= 0 && end->constant && !size->constant) {
      start = as_int32(start);
      end = as_int32(end);
    } else {
      Value* zero = c.ints({0});
      Value* ascends = compare(c, "Greater", step, 0);
      start = clamped(c, start, size, zero, choose(c, ascends, size, c.sub(size, c.ints({1}))));
      Value* lowest = choose(c, ascends, start, c.ints({-1}));
      end = clamped(c, end, size, lowest, choose(c, ascends, size, start));
    }
    if (is_dense) {
      dense_axes.push_back(axes[i]);
      starts.push_back(start);
      ends.push_back(end);
    } else if (constant_scalar(step) == -1 && is_whole) {
      x = c.emit_as(x->type, "flip", {x}, {{"axis", Ints{axes[i]}}});
    } else {
      x = c.gather(x, c.op("Range", {as_scalar(c, start), as_scalar(c, end), as_scalar(c, step)}), axes[i]);
    }
  }
  if (dense_axes.empty()) return x;
  const Values operands{x, c.sizes(c.concat(starts, 0)), c.sizes(c.concat(ends, 0))};
  const bool is_known = operands[1]->constant && operands[2]->constant;
  return c.emit(
      "slice", operands,
      {{"axes", dense_axes}, {"infer_flags", Ints(dense_axes.size(), is_known ? 1 : -1)}, {"decrease_axis", Ints()}});
}

/// Paddle wants the whole shape of the result, where ONNX also broadcasts the other way.
Outputs expand(Mapping& c) {
  const int64_t rank = c.output()->rank();
  Value* x = with_rank(c, c.input(), rank);
  if (x->shape() == c.output()->shape()) return x;
  Ints sizes;
  for (int64_t axis = 0; axis < rank; ++axis)
    sizes.push_back(x->dim(axis) == c.output()->dim(axis) ? -1 : c.output()->dim(axis).constant().value_or(0));
  if (!std::ranges::contains(sizes, 0)) return c.emit("expand", {x, c.ints(sizes)});
  Value* given = c.input(1);
  if (given->dim(0) != rank) given = c.concat({c.ints(Ints(rank - length_of_list(given, "sizes"), 1)), given}, 0);
  if (product(x->shape()) != 1)
    given = c.op("Where", {compare(c, "Equal", given, 1), c.sizes_of(x, all_axes(x)), given});
  return c.emit("expand", {x, c.sizes(given)});
}

Outputs fill(Mapping& c) {
  Value* value = c.constant(fill_value(c.node));
  return c.op("Expand", {value, c.input()});
}

Outputs tile(Mapping& c) {
  return c.input()->rank() == 0 ? c.input() : c.emit("tile", {c.input(), c.sizes(c.input(1))});
}

/// Not Paddle's pad, whose oneDNN kernel crashes on most shapes.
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
  for (const auto& [i, axis] : std::views::enumerate(axes)) {
    const Values sides{c.gather(c.input(1), c.integer(i)), c.gather(c.input(1), c.integer(i + std::ssize(axes)))};
    if (constant_scalar(sides[0]) != 0 || constant_scalar(sides[1]) != 0)
      x = padded_along(c, x, axis, sides[0], sides[1], mode);
  }
  return x;
}

Outputs depth_to_space(Mapping& c) {
  Value* x = c.input();
  const int64_t block = c.attributes.integer("blocksize");
  if (c.attributes.text("mode", "DCR") == "DCR") x = shuffle_channels(c, x, block * block);
  if (is_float(x->dtype())) return c.emit("pixel_shuffle", {x}, {{"upscale_factor", block}});
  Value* blocks = split_axis(c, split_axis(c, x, 1, -1, block * block), 2, block, block);
  return merge_axes(c, merge_axes(c, c.transpose(blocks, {0, 1, 4, 2, 5, 3}), 4, 6), 2, 4);
}

Outputs space_to_depth(Mapping& c) {
  const int64_t block = c.attributes.integer("blocksize");
  return merge_axes(
      c, c.transpose(split_axis(c, split_axis(c, c.input(), 3, -1, block), 2, -1, block), {0, 3, 5, 1, 2, 4}), 1, 4);
}

/// Paddle refuses a range that leads nowhere.
Outputs range(Mapping& c) {
  const DType dtype = c.input()->dtype();
  const Values bounds{as_scalar(c, c.input(0)), as_scalar(c, c.input(1)), as_scalar(c, c.input(2))};
  const bool counts = dtype == DType::Int64 && constant_scalar(bounds[0]) == 0 && constant_scalar(bounds[2]) == 1;
  Value* count = bounds[1];
  if (!counts)
    count = c.cast(
        c.op("Ceil",
             {c.op("Div", {c.cast(c.sub(bounds[1], bounds[0]), DType::Float64), c.cast(bounds[2], DType::Float64)})}),
        DType::Int64);
  if (!is_non_negative(count)) count = c.op("Max", {count, c.integer(0)});
  Value* steps = c.emit_as({DType::Int64, c.output()->type.shape}, "arange",
                           {c.ints({0}), as_index_list(c, count), c.ints({1})}, {{"dtype", DType::Int64}});
  return counts ? steps : c.add(c.mul(c.cast(steps, dtype), bounds[2]), bounds[0]);
}

Outputs eye(Mapping& c) {
  Value* rows = c.op("Add", {positions(c, size_of(c, c.input(), 0), 1), c.integer(c.attributes.integer("k", 0))});
  return c.cast(c.op("Equal", {rows, positions(c, size_of(c, c.input(), 1))}), c.output()->dtype());
}

}  // namespace

Mappers shape_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Constant", constant},
      {"Shape", shape, Takes::Anything},
      {"Size", size, Takes::Anything},
      {"Reshape", reshape, Takes::Bools},
      {"Flatten", flatten},
      {"Squeeze Unsqueeze", change_unit_axes, Takes::Bools},
      {"Transpose", transpose, Takes::Bools},
      {"Concat", concat, Takes::Bools},
      {"Split", split},
      {"Slice", slice},
      {"Expand", expand, Takes::Bools},
      {"ConstantOfShape", fill},
      {"Tile", tile},
      {"Pad", pad},
      {"DepthToSpace", depth_to_space},
      {"SpaceToDepth", space_to_depth},
      {"Range", range},
      {"EyeLike", eye, Takes::Anything},
      {"CenterCropPad ReverseSequence Trilu", nullptr},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
