#include "builder/slicing.hpp"
#include "formats/tflite/write/mapping.hpp"

namespace netgraft::tflite {
namespace {

template <OpName op>
Outputs reduce(Mapping& c) {
  Value* x = c.input();
  const Ints axes = c.reduced_axes();
  if (axes.empty()) return x;
  if (op.view() == "MEAN" && !is_float(x->dtype()))
    return c.op("Div", {c.reduce("ReduceSum", x, axes, c.keeps_axes()), c.cast(count_along(c, x, axes), x->dtype())});
  // Its kernels leave other numbers than ONNX's there.
  require(std::ranges::none_of(axes, [&](int64_t axis) { return x->dim(axis) == 0; }),
          "TFLite can't reduce an axis that has no elements");
  return c.emit(op.view(), {x, int32s(c, axes)}, {{"keep_dims", c.keeps_axes()}});
}

Outputs place_of_extreme(Mapping& c) {
  const int64_t axis = c.axis(0);
  const bool takes_last = c.attributes.flag("select_last_index");
  bool is_largest = c.node.op == "ArgMax";
  Value* x = takes_last ? flipped(c, c.input(), {axis}) : c.input();
  if (x->dtype() == DType::Int64) {
    x = c.cast(c.op("Equal", {x, c.reduce(is_largest ? "ReduceMax" : "ReduceMin", x, {axis}, true)}), DType::Int32);
    is_largest = true;
  }
  Shape shape = x->shape();
  shape.erase(shape.begin() + axis);
  Value* place = c.emit_as({DType::Int64, shape}, is_largest ? "ARG_MAX" : "ARG_MIN", {x, int32s(c, {axis})});
  if (takes_last) place = c.sub(c.op("Sub", {size_of(c, x, axis), c.integer(1)}), place);
  return c.keeps_axes() ? c.unsqueeze(place, {axis}) : place;
}

Outputs running_sum(Mapping& c) {
  return c.emit("CUMSUM", {c.input(), c.cast(as_scalar(c, c.input(1)), DType::Int32)},
                {{"exclusive", c.attributes.flag("exclusive")}, {"reverse", c.attributes.flag("reverse")}});
}

Outputs top(Mapping& c) {
  const int64_t axis = c.axis(-1);
  const auto ordered = [&](Value* x) {
    if (c.attributes.flag("largest", true)) return x;
    return is_float(x->dtype()) ? c.op("Neg", {x}) : c.sub(c.scalar_like(x, -1), x);
  };
  Value* x = ordered(swapped(c, c.input(), axis, -1));
  Shape shape = x->shape();
  shape.back() = c.node.output(c.is_wanted(0) ? 0 : 1)->dim(axis);
  const Values best = c.emit_n({{x->dtype(), shape}, {DType::Int32, shape}}, "TOPK_V2",
                               {x, c.cast(as_scalar(c, c.input(1)), DType::Int32)});
  return {swapped(c, ordered(best[0]), axis, -1), c.cast(swapped(c, best[1], axis, -1), DType::Int64)};
}

/// Along another axis than the last it is spelled out, which needs no transposes.
Outputs softmax(Mapping& c) {
  Value* x = c.input();
  const int64_t axis = c.axis(-1);
  if (axis == x->rank() - 1) return c.emit("SOFTMAX", {x}, {{"beta", 1.0}});
  if (product(std::span(x->shape()).subspan(axis + 1)) == 1) {
    const Ints units = axis_range(axis + 1, x->rank());
    return c.unsqueeze(c.op("Softmax", {c.squeeze(x, units)}), units);
  }
  Value* powers = c.op("Exp", {c.sub(x, c.reduce("ReduceMax", x, {axis}, true))});
  return c.div(powers, c.reduce("ReduceSum", powers, {axis}, true));
}

}  // namespace

Mappers reduction_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"ReduceSum", reduce<"SUM">},
      {"ReduceMean", reduce<"MEAN">},
      {"ReduceMax", reduce<"REDUCE_MAX">},
      {"ReduceMin", reduce<"REDUCE_MIN">},
      {"ReduceProd", reduce<"REDUCE_PROD">},
      {"ArgMax ArgMin", place_of_extreme},
      {"CumSum", running_sum},
      {"TopK", top},
      {"Softmax", softmax},
  });
  return kMappers;
}

}  // namespace netgraft::tflite
