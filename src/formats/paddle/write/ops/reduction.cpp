#include "builder/slicing.hpp"
#include "builder/statistics.hpp"
#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

/// Paddle's sums and products of int32 are int64.
Value* to_accumulate(Mapping& c) {
  return c.cast(c.input(), is_float(c.input()->dtype()) ? c.input()->dtype() : DType::Int64);
}

template <OpName op>
Outputs reduce(Mapping& c) {
  const Ints axes = c.reduced_axes();
  if (axes.empty()) return c.input();
  require(product(c.input()->shape()) != 0, "Paddle can't reduce a tensor that has no elements");
  Value* x = to_accumulate(c);
  if (op.view() == "mean" && !is_float(x->dtype()))
    return c.cast(c.div(c.reduce("ReduceSum", x, axes, c.keeps_axes()), count_along(c, x, axes)), c.output()->dtype());
  const Attributes attributes{{"axis", axes}, {"keepdim", c.keeps_axes()}, {"dtype", x->dtype()}};
  return c.cast(c.emit_as({x->dtype(), c.output()->shape()}, op.view(), {x}, attributes), c.output()->dtype());
}

Outputs place_of_extreme(Mapping& c) {
  const int64_t axis = c.axis(0);
  const bool takes_last = c.attributes.flag("select_last_index");
  Value* place =
      c.emit(c.node.op == "ArgMax" ? "argmax" : "argmin", {takes_last ? flipped(c, c.input(), {axis}) : c.input()},
             {{"axis", axis}, {"keepdims", c.keeps_axes()}});
  return takes_last ? c.sub(c.op("Sub", {size_of(c, c.input(), axis), c.integer(1)}), place) : place;
}

Outputs running_sum(Mapping& c) {
  const int64_t axis = normalize_axis(c.known_ints(1, "axis").at(0), c.input()->rank());
  Value* x = to_accumulate(c);
  const auto turned = [&](Value* y) { return c.attributes.flag("reverse") ? flipped(c, y, {axis}) : y; };
  x = turned(x);
  if (c.attributes.flag("exclusive")) {
    Ints pads(2 * x->rank(), 0);
    pads[axis] = 1;
    x = c.slice(c.pad(x, pads), axis, 0, -1);
  }
  return c.cast(turned(c.emit_as({x->dtype(), c.output()->type.shape}, "cumsum", {x}, {{"axis", axis}})),
                c.output()->dtype());
}

Values best(Mapping& c, Value* x, Value* count, const Shape& shape, bool largest) {
  return emit(c, {{x->dtype(), shape}, {DType::Int64, shape}}, "topk", {x, c.sizes(count)},
              {{"axis", c.axis(-1)}, {"largest", largest}});
}

/// Paddle can't take 0 elements. So an axis that may be empty gets one that comes last, and loses it again.
Values top_of_few(Mapping& c, int64_t axis, bool largest) {
  Value* x = c.cast(c.input(), is_float(c.input()->dtype()) ? c.input()->dtype() : DType::Int64);
  const Tensor last = is_float(x->dtype()) ? Tensor::scalar(x->dtype(), largest ? -HUGE_VAL : HUGE_VAL)
                                           : Tensor::list({largest ? INT64_MIN : INT64_MAX}).reshaped({});
  Value* shape =
      c.concat({c.sizes_of(x, axis_range(0, axis)), c.ints({1}), c.sizes_of(x, axis_range(axis + 1, x->rank()))}, 0);
  Value* longer = c.concat({x, c.op("Expand", {c.constant(last), shape})}, axis);
  Values results = c.op_n("TopK", {longer, c.add(c.input(1), c.integer(1))}, 2, c.attributes);
  for (Value*& y : results) y = c.slice(y, axis, 0, -1);
  return {c.cast(results[0], c.input()->dtype()), results[1]};
}

/// Paddle leaves the order of equal elements open. So all are ranked, and sorted again by rank and place.
Outputs top(Mapping& c) {
  Value* x = c.input();
  const int64_t axis = c.axis(-1);
  const bool largest = c.attributes.flag("largest", true);
  if (!x->dim(axis).is_named() && !(x->dim(axis) - 1).is_non_negative()) return top_of_few(c, axis, largest);
  if (!c.is_wanted(1)) return best(c, x, c.input(1), c.output()->shape(), largest);
  Value* size = size_of(c, x, axis);
  const Values sorted = best(c, x, as_index_list(c, size), x->shape(), largest);
  Value* before =
      c.gather(sorted[0], c.op("Max", {c.op("Sub", {positions(c, size), c.integer(1)}), c.integer(0)}), axis);
  Value* is_new = c.op(largest ? "Less" : "Greater", {sorted[0], before});
  Value* keys = c.add(c.mul(c.op("CumSum", {c.cast(is_new, DType::Int64), c.integer(axis)}), size), sorted[1]);
  Value* places = c.op("Mod", {best(c, keys, c.input(1), c.node.output(1)->shape(), false)[0], size});
  return {c.op("Slice", {sorted[0], c.ints({0}), c.input(1), c.ints({axis})}), places};
}

/// Not LogSoftmax, as Paddle's own stops at -64.
Outputs softmax(Mapping& c) { return c.emit("softmax", {c.input()}, {{"axis", c.axis(-1)}}); }

}  // namespace

Mappers reduction_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"ReduceSum", reduce<"sum">},
      {"ReduceMean", reduce<"mean">},
      {"ReduceMax", reduce<"max">},
      {"ReduceMin", reduce<"min">},
      {"ReduceProd", reduce<"prod">},
      {"ArgMax ArgMin", place_of_extreme},
      {"CumSum", running_sum},
      {"TopK", top},
      {"Softmax", softmax},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
