// Shapes, and the operators that only move elements.
#include <ranges>

#include "formats/tflite/write/mapping.hpp"
#include "support/indexed.hpp"

namespace netgraft::tflite {
namespace {

Outputs shape(Mapping& c) {
  if (const auto known = c.output()->known_content()) return c.constant(*known);
  const int64_t rank = c.input()->rank();
  Value* all = c.emit_as({DType::Int64, Shape{rank}}, "SHAPE", {c.input()});
  const auto [first, last] = shape_span(c.node);
  return last - first == rank ? all : c.slice(all, 0, first, last);
}

/// For a dynamic dimension of the result, as a vector.
Value* size_after_reshaping(Mapping& c, int64_t axis) {
  Value* x = c.input();
  const int64_t same = std::ranges::find(x->shape(), c.output()->dim(axis)) - x->shape().begin();
  if (same < x->rank()) return c.sizes_of(x, {same});
  if (c.node.op == "Flatten") {
    const int64_t given = c.attributes.integer("axis", 1);
    const int64_t cut = given < 0 ? given + x->rank() : given;
    return as_index_list(c, count_along(c, x, axis == 0 ? axis_range(0, cut) : axis_range(cut, x->rank())));
  }
  if (c.node.op != "Reshape") {
    Ints kept = axis_range(0, std::max(x->rank(), c.output()->rank()));
    std::erase_if(kept, [axes = *unit_axes(c.node)](int64_t other) { return std::ranges::contains(axes, other); });
    return c.sizes_of(x, {c.node.op == "Squeeze" ? kept.at(axis) : std::ranges::find(kept, axis) - kept.begin()});
  }
  Value* entry = list_item(c, c.input(1), axis);
  if (c.attributes.flag("allowzero") || axis >= x->rank()) return entry;
  return choose(c, compare(c, "Equal", entry, 0), c.sizes_of(x, {axis}), entry);
}

/// The target is a constant only if that fits every size of the input.
Outputs reshape(Mapping& c) {
  if (c.node.op.ends_with("queeze") && !unit_axes(c.node)) return spelled(c);
  const Shape& shape = c.output()->shape();
  if (c.input()->constant && to_ints(shape)) return c.constant(c.input()->constant->reshaped(*to_ints(shape)));
  const bool has_one_gap =
      std::ranges::count(shape, false, &Dim::is_constant) == 1 && !std::ranges::contains(shape, Dim(0));
  Values parts{c.ints({})};
  for (const auto& [axis, size] : indexed(shape))
    parts.push_back(size.is_constant() || has_one_gap ? c.ints({size.constant().value_or(-1)})
                                                      : size_after_reshaping(c, axis));
  return c.emit("RESHAPE", {c.input(), c.cast(c.concat(parts, 0), DType::Int32)});
}

Outputs transpose(Mapping& c) {
  const Ints permutation = *permutation_of(c.node);
  if (std::ranges::is_sorted(permutation)) return c.input();
  if (c.input()->constant) return transposed_weights(c, c.input(), permutation);
  return c.emit("TRANSPOSE", {c.input(), int32s(c, permutation)});
}

Outputs concat(Mapping& c) {
  Values parts = c.node.inputs();
  std::erase_if(parts, [&](const Value* part) { return part->dim(c.axis(0)) == 0; });
  if (parts.size() < 2) return parts.empty() ? c.input() : parts[0];
  return c.emit("CONCATENATION", parts, {{"axis", c.axis(0)}});
}

Outputs split(Mapping& c) {
  const int64_t axis = c.axis(0);
  std::vector<Type> types;
  Ints sizes;
  for (const Value* part : c.node.outputs()) {
    types.push_back(part->type);
    sizes.push_back(part->has_rank() ? part->dim(axis).constant().value_or(0) : 0);
  }
  // XNNPACK has only even splits, into a few parts. Slices serve it and the GPU.
  constexpr size_t kMostParts = 4;
  const bool is_even =
      sizes[0] > 0 && sizes == Ints(sizes.size(), sizes[0]) && sizes.size() > 1 && sizes.size() <= kMostParts;
  if (is_even && c.input()->dtype() != DType::Int64)
    return c.emit_n(types, "SPLIT", {c.scalar(DType::Int32, static_cast<double>(axis)), c.input()});
  return spelled(c);
}

Value* fixed_slice(Mapping& c) {
  const auto ranges = slice_ranges(c.node);
  const auto sizes = c.output()->type.fixed_shape();
  if (!ranges || !sizes || !c.input()->type.fixed_shape()) return nullptr;
  Ints starts(sizes->size());
  Ints ends = *sizes;
  Ints steps(sizes->size(), 1);
  for (const SliceRange& range : *ranges) {
    const auto start = resolve(range, c.input()->dim(range.axis)).first.constant();
    if (range.step < 1 || !is_modest_amount(range.step) || !start || (*sizes)[range.axis] == 0) return nullptr;
    starts[range.axis] = *start;
    ends[range.axis] = *start + (((*sizes)[range.axis] - 1) * range.step) + 1;
    steps[range.axis] = range.step;
  }
  if (steps == Ints(steps.size(), 1)) return c.emit("SLICE", {c.input(), int32s(c, starts), int32s(c, *sizes)});
  return c.emit("STRIDED_SLICE", {c.input(), int32s(c, starts), int32s(c, ends), int32s(c, steps)});
}

/// Its bounds are Python's, which differ from ONNX's only for a step backwards.
Outputs slice(Mapping& c) {
  if (Value* y = fixed_slice(c)) return y;
  Value* x = c.input();
  const int64_t count = length_of_list(c.input(1), "starts");
  const Ints axes =
      normalize_axes(c.node.input(3) != nullptr ? c.known_ints(3, "axes") : axis_range(0, count), x->rank());
  std::array<Values, 3> lists{Values(x->rank(), c.ints({0})), Values(x->rank(), c.ints({INT32_MAX / 2})),
                              Values(x->rank(), c.ints({1}))};
  const auto narrowed = [&](Value* number) {
    if (fits_32_bits(number) && !number->constant) return number;
    return c.op("Max", {c.op("Min", {number, c.ints({INT32_MAX / 2})}), c.ints({-INT32_MAX / 2})});
  };
  for (const auto& [i, axis] : indexed(axes)) {
    Value* step = c.node.input(4) != nullptr ? list_item(c, c.input(4), i) : c.ints({1});
    Value* start = narrowed(list_item(c, c.input(1), i));
    if (!(constant_scalar(step) > 0) && !(constant_scalar(start) >= -1))
      start = c.op("Max", {start, c.op("Neg", {c.sizes_of(x, {axis})})});
    lists[0][axis] = start;
    lists[1][axis] = narrowed(list_item(c, c.input(2), i));
    // XNNPACK takes an end of 0 for the end of the axis. The result is as empty with a step of 2, which it leaves
    // alone.
    const bool ends_at_start = constant_scalar(step) == 1 && constant_scalar(lists[1][axis]) == 0;
    lists[2][axis] = ends_at_start ? c.ints({2}) : narrowed(step);
  }
  Values operands{x};
  for (const Values& list : lists) operands.push_back(c.cast(c.concat(list, 0), DType::Int32));
  return c.emit("STRIDED_SLICE", operands);
}

/// One BROADCAST_TO would take a model off the GPU.
Outputs expand(Mapping& c) {
  const int64_t rank = c.output()->rank();
  Value* x = with_rank(c, c.input(), rank);
  if (x->shape() == c.output()->shape()) return x;
  if (auto sizes = c.output()->type.fixed_shape(); sizes && x->type.fixed_shape()) {
    if (x->constant || !is_float(x->dtype())) return c.emit("BROADCAST_TO", {x, int32s(c, *sizes)});
    for (const int64_t axis : all_axes(x)) (*sizes)[axis] = x->dim(axis) == 1 ? (*sizes)[axis] : 1;
    return c.mul(x, c.constant(Tensor::of_reals(x->dtype(), *sizes, Reals(element_count(*sizes), 1))));
  }
  Value* given = c.input(1);
  if (given->dim(0) != rank) given = c.concat({c.ints(Ints(rank - length_of_list(given, "sizes"), 1)), given}, 0);
  if (product(x->shape()) == 1) return c.emit("FILL", {c.cast(given, DType::Int32), as_scalar(c, c.input())});
  given = c.op("Where", {compare(c, "Equal", given, 1), c.sizes_of(x, all_axes(x)), given});
  return c.emit("BROADCAST_TO", {x, c.cast(given, DType::Int32)});
}

Outputs tile(Mapping& c) {
  return c.input()->rank() == 0 ? c.input() : c.emit("TILE", {c.input(), c.cast(c.input(1), DType::Int32)});
}

/// For amounts that come at run time, or that cut something off.
Value* pad_and_crop(Mapping& c) {
  Value* x = c.input();
  Value* amounts = c.input(1);
  Value* pairs = c.transpose(c.reshape(c.op("Max", {amounts, c.integer(0)}), Ints{2, x->rank()}), {1, 0});
  Type type{x->dtype(), unknown_shape(x->rank())};
  Value* y = c.emit_as(
      type, "PADV2",
      {x, c.cast(pairs, DType::Int32), c.node.input(2) != nullptr ? as_scalar(c, c.input(2)) : c.scalar_like(x, 0)});
  const Values cuts = c.split_evenly(c.op("Min", {amounts, c.integer(0)}), 0, 2);
  return c.op("Slice", {y, c.op("Neg", {cuts[0]}), c.add(c.shape_of(y), cuts[1])});
}

Outputs pad(Mapping& c) {
  constexpr int64_t kHighestRank = 5;
  Value* x = c.input();
  const std::string mode = c.attributes.text("mode", "constant");
  const auto pads = pads_of(c.node).and_then(to_ints);
  if (x->rank() == 0 || x->rank() > kHighestRank) return spelled(c);
  if (!pads && mode == "constant" && c.node.input(3) == nullptr) return pad_and_crop(c);
  if (!pads) return spelled(c);
  if (std::ranges::min(*pads) < 0) {
    if (mode != "constant") return spelled(c);
    std::vector<SliceRange> ranges;
    for (const int64_t axis : all_axes(x)) {
      const int64_t end = (*pads)[x->rank() + axis];
      ranges.push_back({axis, std::max<int64_t>(-(*pads)[axis], 0), end < 0 ? end : INT64_MAX});
    }
    Ints added = *pads;
    std::ranges::replace_if(added, [](int64_t amount) { return amount < 0; }, 0);
    return c.slice(c.pad(x, added, mode, c.node.input(2)), ranges);
  }
  Ints pairs;
  bool is_within = true;
  for (const int64_t axis : all_axes(x)) {
    pairs.insert(pairs.end(), {(*pads)[axis], (*pads)[x->rank() + axis]});
    is_within = is_within && x->dim(axis).constant().value_or(1) > std::max((*pads)[axis], pairs.back());
  }
  Value* amounts = c.constant(Tensor::of_ints(DType::Int32, {x->rank(), 2}, pairs));
  if (mode == "reflect" && is_within) return c.emit("MIRROR_PAD", {x, amounts}, {{"mode", 0}});
  if (mode != "constant") return spelled(c);
  return pad_value(c.node) == 0 ? c.emit("PAD", {x, amounts}) : c.emit("PADV2", {x, amounts, as_scalar(c, c.input(2))});
}

/// RANGE refuses bounds that lead nowhere.
Outputs range(Mapping& c) {
  const DType dtype = c.input()->dtype();
  const Values bounds{as_scalar(c, c.input(0)), as_scalar(c, c.input(1)), as_scalar(c, c.input(2))};
  const bool counts = !is_float(dtype) && constant_scalar(bounds[0]) == 0 && constant_scalar(bounds[2]) == 1;
  Value* count = bounds[1];
  if (is_float(dtype)) {
    count = c.op("Ceil", {c.div(c.sub(bounds[1], bounds[0]), bounds[2])});
  } else if (!counts) {
    const Values operands{c.cast(c.sub(bounds[0], bounds[1]), DType::Int32), c.cast(bounds[2], DType::Int32)};
    count = c.op("Neg", {c.emit_as(operands[0]->type, "FLOOR_DIV", operands)});
  }
  const Values limits{c.scalar(DType::Int32, 0), c.op("Max", {c.cast(count, DType::Int32), c.scalar(DType::Int32, 0)}),
                      c.scalar(DType::Int32, 1)};
  Value* steps = c.cast(c.emit_as({DType::Int32, c.output()->type.shape}, "RANGE", limits), dtype);
  return counts ? steps : c.add(c.mul(steps, bounds[2]), bounds[0]);
}

}  // namespace

Mappers shape_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Shape", shape, Takes::Anything},
      {"Flatten Reshape Squeeze Unsqueeze", reshape, Takes::Anything},
      {"Transpose", transpose, Takes::Codes},
      {"Concat", concat, Takes::Bools},
      {"Split", split},
      {"Slice", slice, Takes::Codes},
      {"Expand", expand, Takes::Bools},
      {"Tile", tile, Takes::Bools},
      {"Pad", pad},
      {"Range", range},
  });
  return kMappers;
}

}  // namespace netgraft::tflite
