// Gathering and scattering. Paddle's indices must not be negative.
#include <map>

#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

Outputs gather(Mapping& c) {
  Value* x = c.input();
  const int64_t axis = c.axis(0);
  Value* indices = c.input(1);
  if (const auto index = indices->rank() == 0 ? constant_ints(indices) : std::nullopt; index) {
    return c.squeeze(c.slice(x, axis, index->at(0), index->at(0) == -1 ? INT64_MAX : index->at(0) + 1), {axis});
  }
  Value* places = spellings::places_along(c, indices, x, axis);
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

Outputs scatter(Mapping& c) {
  static const std::map<std::string, std::string> reductions = {
      {"none", "assign"}, {"add", "add"}, {"mul", "mul"}, {"max", "amax"}, {"min", "amin"}};
  Value* places = spellings::scattered_places(c);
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

Outputs nonzero(Mapping& c) {
  Value* x = c.cast(c.input(), DType::Bool);
  require(x->rank() > 0, "a scalar is not supported");
  Value* rows = c.emit_as({DType::Int64, Shape{c.output()->dim(1), x->rank()}}, "nonzero", {x});
  // Paddle 2 can't transpose what has no elements.
  return x->rank() == 1 ? c.unsqueeze(c.squeeze(rows, {1}), {0}) : c.transpose(rows, {1, 0});
}

}  // namespace

Mappers indexing_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Gather", gather},
      {"ScatterElements ScatterND", scatter},
      {"NonZero", nonzero, Takes::Anything},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
