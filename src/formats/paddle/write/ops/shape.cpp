// Shapes, and the operators that only move elements.
#include <ranges>

#include "formats/paddle/write/mapping.hpp"
#include "support/indexed.hpp"

namespace netgraft::paddle {
namespace {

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

/// Where its operand is empty, Paddle 3 takes a 0 in the target for a size, and not for "as before". So a 0 stays only
/// for an operand's one dynamic axis, where both mean the same.
Value* unambiguous_target(Mapping& c) {
  Value* x = c.input();
  Value* target = c.input(1);
  const auto entries = elements_of(target);
  if (c.attributes.flag("allowzero") || !entries || !std::ranges::contains(*entries, Dim(0))) return target;
  const bool has_one_dynamic_axis = std::ranges::count(stated_sizes(x), -1) == 1;
  Values parts;
  for (const auto& [axis, entry] : indexed(*entries)) {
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

Outputs change_unit_axes(Mapping& c) {
  const auto axes = unit_axes(c.node);
  if (!axes) return spelled(c);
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
    return c.emit_n(types, "split", {x}, {{"sections", sections}, {"axis", axis}});
  return spelled(c);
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
      start = spellings::clamped_place(c, start, size, zero, choose(c, ascends, size, c.sub(size, c.ints({1}))));
      Value* lowest = choose(c, ascends, start, c.ints({-1}));
      end = spellings::clamped_place(c, end, size, lowest, choose(c, ascends, size, start));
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

Outputs tile(Mapping& c) {
  return c.input()->rank() == 0 ? c.input() : c.emit("tile", {c.input(), c.sizes(c.input(1))});
}

Outputs depth_to_space(Mapping& c) {
  Value* x = c.input();
  if (!is_float(x->dtype())) return spelled(c);
  const int64_t block = c.attributes.integer("blocksize");
  if (c.attributes.text("mode", "DCR") == "DCR") x = shuffle_channels(c, x, block * block);
  return c.emit("pixel_shuffle", {x}, {{"upscale_factor", block}});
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

}  // namespace

Mappers shape_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Shape", shape, Takes::Anything},
      {"Reshape", reshape, Takes::Bools},
      {"Flatten", flatten},
      {"Squeeze Unsqueeze", change_unit_axes, Takes::Bools},
      {"Transpose", transpose, Takes::Bools},
      {"Concat", concat, Takes::Bools},
      {"Split", split},
      {"Slice", slice},
      {"Expand", expand, Takes::Bools},
      {"Tile", tile},
      // Pad is spelled out, as Paddle's oneDNN kernel for it crashes on most shapes.
      {"DepthToSpace", depth_to_space},
      {"Range", range},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
