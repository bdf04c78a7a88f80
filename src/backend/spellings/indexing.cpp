// Gathering and scattering, through flat tensors and indices that are never negative.
#include "backend/spellings.hpp"
#include "passes/opset/tools.hpp"

namespace netgraft::spellings {
namespace {

/// One number for each element of `indices`: where in the flattened `x` it points.
Value* flat_places(Mapping& c, Value* x, Value* indices, int64_t axis) {
  Value* flat = nullptr;
  for (const int64_t along : all_axes(x)) {
    Value* place = along == axis ? places_along(c, indices, x, axis)
                                 : positions(c, size_of(c, indices, along), x->rank() - along - 1);
    flat = flat == nullptr ? place : c.add(c.mul(flat, size_of(c, x, along)), place);
  }
  return flat;
}

Outputs gather_elements(Mapping& c) {
  return c.op("Gather", {flattened(c, c.input()), flat_places(c, c.input(), c.input(1), c.axis(0))});
}

Outputs compress(Mapping& c) {
  const bool has_axis = c.attributes.has("axis");
  Value* x = has_axis ? c.input() : flattened(c, c.input());
  return c.gather(x, places_where(c, c.input(1)), has_axis ? c.axis(0) : 0);
}

Outputs one_hot(Mapping& c) {
  Value* depth = as_index(c, c.input(1));
  Value* places = opset::from_front(c, c.cast(c.input(), DType::Int64), depth);
  Value* mask = one_hot_mask(c, places, depth, c.attributes.integer("axis", -1));
  return c.op("Where", {mask, c.gather(c.input(2), c.integer(1)), c.gather(c.input(2), c.integer(0))});
}

}  // namespace

Value* places_along(Builder& b, Value* indices, Value* x, int64_t axis) {
  return opset::from_front(b, b.cast(indices, DType::Int64), size_of(b, x, axis));
}

Value* scattered_places(Mapping& c) {
  Value* x = c.input();
  Value* indices = c.input(1);
  if (c.node.op == "ScatterElements") return flat_places(c, x, indices, c.axis(0));
  require(indices->dim(-1).is_constant(), "the last size of its indices must be known when converting");
  const int64_t depth = indices->dim(-1).value();
  Value* flat = c.fill(c.sizes_of(indices, axis_range(0, indices->rank() - 1)), c.integer(0));
  for (const int64_t axis : all_axes(x)) {
    Value* size = size_of(c, x, axis);
    Value* place = axis < depth ? places_along(c, c.gather(indices, c.integer(axis), indices->rank() - 1), x, axis)
                                : positions(c, size);
    flat = axis == 0 && depth > 0 ? place : c.add(c.mul(axis < depth ? flat : c.unsqueeze(flat, {-1}), size), place);
  }
  return flat;
}

Value* corners_of(Mapping& c) {
  const Values halves = c.split_evenly(c.input(), 2, 2);
  if (!c.attributes.flag("center_point_box")) return c.concat({c.op("Min", halves), c.op("Max", halves)}, 2);
  Value* reach = times(c, halves[1], 0.5);
  return c.concat({c.sub(halves[0], reach), c.add(halves[0], reach)}, 2);
}

Mappers indexing_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"GatherElements", gather_elements},
      {"GatherND", nullptr},
      {"Compress", compress, Takes::Anything},
      {"OneHot", one_hot, Takes::Anything},
  });
  return kMappers;
}

}  // namespace netgraft::spellings
