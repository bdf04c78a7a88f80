// Gathering and scattering. Paddle's indices must not be negative.
#include <map>

#include "formats/paddle/write/mapping.hpp"
#include "passes/opset/tools.hpp"

namespace netgraft::paddle {
namespace {

Value* places_along(Builder& b, Value* indices, Value* x, int64_t axis) {
  return opset::from_front(b, b.cast(indices, DType::Int64), size_of(b, x, axis));
}

Outputs gather(Mapping& c) {
  Value* x = c.input();
  const int64_t axis = c.axis(0);
  Value* indices = c.input(1);
  if (const auto index = indices->rank() == 0 ? constant_ints(indices) : std::nullopt; index) {
    return c.squeeze(c.slice(x, axis, index->at(0), index->at(0) == -1 ? INT64_MAX : index->at(0) + 1), {axis});
  }
  Value* places = places_along(c, indices, x, axis);
  if (x->constant && is_float(x->dtype()) && x->rank() == 2 && axis == 0 && places->rank() > 1)
    return c.emit("embedding", {places, x});
  Type type = x->type;
  (*type.shape)[axis] = product(places->shape());
  Value* y = c.emit_as(type, "gather", {x, flattened(c, places)}, {{"axis", axis}});
  if (places->rank() <= 1) return places->rank() == 0 ? c.squeeze(y, {axis}) : y;
  return reshape_to(c, y,
                    c.concat({c.sizes_of(x, axis_range(0, axis)), c.sizes_of(places, all_axes(places)),
                              c.sizes_of(x, axis_range(axis + 1, x->rank()))},
                             0));
}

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

Value* scattered(Mapping& c, Value* places) {
  static const std::map<std::string, std::string> reductions = {
      {"none", "assign"}, {"add", "add"}, {"mul", "mul"}, {"max", "amax"}, {"min", "amin"}};
  const std::string reduction = c.attributes.text("reduction", "none");
  require(reductions.contains(reduction), "there is no reduction '{}'", reduction);
  Values operands{flattened(c, c.input()), flattened(c, places), flattened(c, c.input(2))};
  // Paddle fails on no updates, so where there may be none, a spare element gets one more.
  const bool may_be_empty = !product(places->shape()).is_named();
  if (may_be_empty) {
    Value* zero = c.unsqueeze(c.scalar_like(c.input(), 0), {0});
    operands = {c.concat({operands[0], zero}, 0), c.concat({operands[1], c.sizes_of(operands[0], {0})}, 0),
                c.concat({operands[2], zero}, 0)};
  }
  Value* flat = c.emit_as(operands[0]->type, "put_along_axis", operands, {{"reduce", reductions.at(reduction)}});
  return reshape_to(c, may_be_empty ? c.slice(flat, 0, 0, -1) : flat, c.sizes_of(c.input(), all_axes(c.input())));
}

Outputs scatter_elements(Mapping& c) { return scattered(c, flat_places(c, c.input(), c.input(1), c.axis(0))); }

Outputs scatter_slices(Mapping& c) {
  Value* x = c.input();
  Value* indices = c.input(1);
  require(indices->dim(-1).is_constant(), "the last size of its indices must be known when converting");
  const int64_t depth = indices->dim(-1).value();
  Value* flat = c.fill(c.sizes_of(indices, axis_range(0, indices->rank() - 1)), c.integer(0));
  for (const int64_t axis : all_axes(x)) {
    Value* size = size_of(c, x, axis);
    Value* place = axis < depth ? places_along(c, c.gather(indices, c.integer(axis), indices->rank() - 1), x, axis)
                                : positions(c, size);
    flat = axis == 0 && depth > 0 ? place : c.add(c.mul(axis < depth ? flat : c.unsqueeze(flat, {-1}), size), place);
  }
  return scattered(c, flat);
}

Outputs nonzero(Mapping& c) {
  Value* x = c.cast(c.input(), DType::Bool);
  require(x->rank() > 0, "a scalar is not supported");
  Value* rows = c.emit_as({DType::Int64, Shape{c.output()->dim(1), x->rank()}}, "nonzero", {x});
  // Paddle 2 can't transpose what has no elements.
  return x->rank() == 1 ? c.unsqueeze(c.squeeze(rows, {1}), {0}) : c.transpose(rows, {1, 0});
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

Mappers indexing_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", nullptr},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_slices},
      {"NonZero", nonzero, Takes::Anything},
      {"Compress", compress, Takes::Anything},
      {"OneHot", one_hot, Takes::Anything},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
