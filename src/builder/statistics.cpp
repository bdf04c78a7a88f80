#include "builder/statistics.hpp"

#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/control_flow.hpp"
#include "builder/indexing.hpp"
#include "builder/slicing.hpp"
#include "builder/tensors.hpp"

namespace netgraft {

Value* any_true(Builder& b, Value* mask, const Ints& axes, bool keep_dims) {
  return b.cast(b.reduce("ReduceSum", b.cast(mask, DType::Int32), axes, keep_dims), DType::Bool);
}

Value* all_true(Builder& b, Value* mask, const Ints& axes, bool keep_dims) {
  return b.op("Not", {any_true(b, b.op("Not", {mask}), axes, keep_dims)});
}

Value* widened_reduce(Builder& b, std::string_view op, Value* x, const Ints& axes, bool keep_dims) {
  Value* y = widened(b, x);
  if ((op != "ReduceMax" && op != "ReduceMin") || y->dtype() != DType::Int64 || is_non_negative(y)) {
    return b.cast(b.reduce(op, y, axes, keep_dims), x->dtype());
  }
  // ONNX Runtime's reductions misorder 64-bit integers from 2^31 on, where sizes never are.
  for (const int64_t axis : axes) y = extremes(b, y, b.ints({1}), axis, op == "ReduceMax")[0];
  return b.cast(keep_dims ? y : b.squeeze(y, axes), x->dtype());
}

Value* logarithm_of_exponentials(Builder& b, Value* x, const Ints& axes, bool keep_dims) {
  Value* largest = b.reduce("ReduceMax", x, axes, true);
  largest = b.op("Where", {is_finite(b, largest), largest, b.scalar_like(x, 0)});
  Value* y = b.add(b.op("Log", {b.reduce("ReduceSum", b.op("Exp", {b.sub(x, largest)}), axes, true)}), largest);
  return keep_dims ? y : b.squeeze(y, axes);
}

Value* vector_norm(Builder& b, Value* x, double order, const Ints& axes, bool keep_dims) {
  if (order == 2 && !axes.empty()) return b.reduce("ReduceL2", x, axes, keep_dims);
  if (order == 0) return b.reduce("ReduceSum", b.cast(b.cast(x, DType::Bool), x->dtype()), axes, keep_dims);
  Value* size = b.op("Abs", {x});
  if (std::isinf(order)) return b.reduce(order > 0 ? "ReduceMax" : "ReduceMin", size, axes, keep_dims);
  if (order == 1) return b.reduce("ReduceSum", size, axes, keep_dims);
  Value* total = b.reduce("ReduceSum", b.op("Pow", {size, b.scalar_like(x, order)}), axes, keep_dims);
  return b.op("Pow", {total, b.scalar_like(x, 1 / order)});
}

Moments moments_of(Builder& b, Value* x, const Ints& axes) {
  Value* mean = b.reduce("ReduceMean", x, axes, true);
  Value* centred = b.sub(x, mean);
  return {mean, centred, b.reduce("ReduceMean", b.mul(centred, centred), axes, true)};
}

Value* deviation(Builder& b, Value* variance, double epsilon) {
  return b.op("Sqrt", {b.add(variance, b.scalar_like(variance, epsilon))});
}

Value* mean_square(Builder& b, Value* x, const Ints& axes) {
  return b.reduce("ReduceMean", b.op("Pow", {x, b.scalar_like(x, 2)}), axes, true);
}

Value* rms_normalized(Builder& b, Value* x, const Ints& axes, double epsilon) {
  return b.div(x, deviation(b, mean_square(b, x, axes), epsilon));
}

Value* standardized(Builder& b, Value* x, const Ints& axes, double epsilon) {
  const Moments moments = moments_of(b, x, axes);
  return b.div(moments.centred, deviation(b, moments.variance, epsilon));
}

Values extremes(Builder& b, Value* x, Value* count, int64_t axis, bool largest) {
  if (x->rank() == 0) return {x, b.integer(0)};
  Attributes attributes{{"axis", normalize_axis(axis, x->rank())}};
  if (!largest) attributes.set({"largest", false});
  const Values found = b.op_n("TopK", {widened(b, x), count}, 2, attributes);
  return {b.cast(found[0], x->dtype()), found[1]};
}

Values kth_smallest(Builder& b, Value* x, Value* k, int64_t axis, bool keep_dims) {
  Values found = extremes(b, x, as_index_list(b, k), axis, false);
  if (x->rank() == 0) return found;
  Value* last = keep_dims ? b.ints({-1}) : b.integer(-1);
  for (Value*& result : found) result = b.gather(result, last, normalize_axis(axis, x->rank()));
  return found;
}

Value* search_sorted(Builder& b, Value* edges, Value* values, bool after_equals) {
  if (edges->rank() > 1) edges = b.unsqueeze(edges, {-2});
  // Negated, so that NaN goes to the end.
  Value* lies_after =
      b.op(after_equals ? "Greater" : "GreaterOrEqual", {widened(b, edges), widened(b, b.unsqueeze(values, {-1}))});
  return b.reduce("ReduceSum", b.cast(b.op("Not", {lies_after}), DType::Int64), {-1}, false);
}

Value* running(Builder& b, std::string_view op, Value* x, int64_t axis) {
  if (x->rank() == 0) return x;
  axis = normalize_axis(axis, x->rank());
  Value* size = size_of(b, x, axis);
  Value* places = positions(b, size);
  // Each step doubles the stretch that an element covers.
  const auto step = [&](Builder& inner, const Values& state) {
    Value* sources = inner.sub(places, state[0]);
    Value* has_source = inner.unsqueeze(compare(inner, "GreaterOrEqual", sources, 0), axis_range(1, x->rank() - axis));
    Value* earlier = inner.gather(state[1], inner.op("Max", {sources, inner.integer(0)}), axis);
    return Values{inner.add(state[0], state[0]),
                  inner.where(has_source, widened_op(inner, op, {state[1], earlier}), state[1])};
  };
  const auto unfinished = [&](Builder& inner, const Values& state) { return inner.op("Less", {state[0], size}); };
  Values state{b.integer(1), widened(b, x)};
  if (!x->dim(axis).is_constant()) return b.cast(while_loop(b, state, unfinished, step)[1], x->dtype());
  for (int64_t reach = 1; reach < x->dim(axis).value(); reach *= 2) state = step(b, state);
  return b.cast(state[1], x->dtype());
}

Value* running_product(Builder& b, Value* x, int64_t axis, bool is_exclusive, bool is_reversed) {
  if (x->rank() == 0) return is_exclusive ? b.scalar_like(x, 1) : x;
  axis = normalize_axis(axis, x->rank());
  const Ints flips = is_reversed ? Ints{axis} : Ints();
  Value* factors = flipped(b, widened(b, x), flips);
  if (is_exclusive) {
    Ints pads(2 * x->rank());
    pads[axis] = 1;
    factors = b.slice(b.pad(factors, pads, "constant", b.scalar_like(factors, 1)), axis, 0, -1);
  }
  return b.cast(flipped(b, running(b, "Mul", factors, axis), flips), x->dtype());
}

Value* extreme_ignoring_nan(Builder& b, std::string_view op, Value* x, Value* y) {
  if (!is_float(x->dtype())) return widened_op(b, op, {x, y});
  Value* first_wins = b.op("Or", {b.op(op == "Max" ? "Greater" : "Less", {x, y}), b.op("IsNaN", {y})});
  return b.where(first_wins, x, y);
}

Value* sorting_order(Builder& b, Value* keys) { return extremes(b, keys, b.shape_of(keys), 0, false)[1]; }

Value* is_close(Builder& b, Value* x, Value* y, double relative, double absolute, bool nan_equals_nan) {
  if (!is_float(x->dtype())) {
    x = b.cast(x, DType::Float64);
    y = b.cast(y, DType::Float64);
  }
  Value* distance = b.op("Abs", {b.sub(x, y)});
  Value* allowed = b.add(times(b, b.op("Abs", {y}), relative), b.scalar_like(x, absolute));
  Value* close = b.op("Or", {b.op("LessOrEqual", {distance, allowed}), b.op("Equal", {x, y})});
  return nan_equals_nan ? b.op("Or", {close, b.op("And", {b.op("IsNaN", {x}), b.op("IsNaN", {y})})}) : close;
}

Value* are_equal(Builder& b, Value* x, Value* y) {
  Value* no = b.scalar(DType::Bool, 0);
  if (x->rank() != y->rank()) return no;
  const auto by_elements = [&](Builder& inner) {
    Value* same = inner.op("Equal", {widened(inner, x), widened(inner, y)});
    return Values{all_true(inner, same, all_axes(same), false)};
  };
  if (x->shape() == y->shape()) return by_elements(b)[0];
  Value* same_shape = all_true(b, b.op("Equal", {b.shape_of(x), b.shape_of(y)}), {0}, false);
  return conditional(b, same_shape, by_elements, [&](Builder&) { return Values{no}; })[0];
}

}  // namespace netgraft
