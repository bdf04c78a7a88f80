// Sums, extremes, moments and norms, over axes or running along one.
#include <cmath>

#include "builder/statistics.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

/// Sums and products of integers are 64 bits wide.
Value* to_accumulate(Call& c) {
  return c.cast(c.self(), c.dtype(is_float(c.self()->dtype()) ? c.self()->dtype() : DType::Int64));
}
Value* without_nan(Builder& b, Value* x) {
  return is_float(x->dtype()) ? b.op("Where", {b.op("IsNaN", {x}), b.scalar_like(x, 0), x}) : x;
}

Value* reduced(Call& c, std::string_view op, Value* x) {
  const Ints axes = c.axes("dim", x);
  return widened_reduce(c, op, x, axes, c.flag("keepdim"));
}

Result sum(Call& c) {
  return reduced(c, "ReduceSum", c.name() == "nansum" ? without_nan(c, to_accumulate(c)) : to_accumulate(c));
}
Result prod(Call& c) { return reduced(c, "ReduceProd", to_accumulate(c)); }
Result mean(Call& c) { return mean_along(c, to_accumulate(c), c.axes("dim", c.self()), c.flag("keepdim")); }

Result mean_of_numbers(Call& c) {
  Value* given = to_accumulate(c);
  Value* x = c.cast(given, promote(given->dtype(), DType::Float32));
  Value* count = reduced(c, "ReduceSum", c.cast(c.op("Not", {c.op("IsNaN", {x})}), x->dtype()));
  return c.cast(c.div(reduced(c, "ReduceSum", without_nan(c, x)), count), given->dtype());
}

Result count_nonzero(Call& c) { return reduced(c, "ReduceSum", c.cast(c.operand("self", DType::Bool), DType::Int64)); }

Result sum_to_size(Call& c) {
  Value* x = c.self();
  const Ints sizes = c.ints_arg("size");
  const int64_t leading = x->rank() - std::ssize(sizes);
  Ints axes = all_axes(x);
  std::erase_if(axes,
                [&](int64_t axis) { return axis >= leading && (sizes[axis - leading] != 1 || x->dim(axis) == 1); });
  return axes.empty() && !sizes.empty()
             ? x
             : c.squeeze(c.reduce("ReduceSum", to_accumulate(c), axes, true), axis_range(0, leading));
}

template <OpName op>
Result extreme(Call& c) {
  return reduced(c, op.view(), c.self());
}

Result both_extremes(Call& c) { return {reduced(c, "ReduceMin", c.self()), reduced(c, "ReduceMax", c.self())}; }

Value* place_of_extreme(Call& c, bool largest) {
  Value* x = c.self();
  const bool keeps = c.flag("keepdim");
  const int64_t axis = c.has("dim") ? c.axis("dim", x) : 0;
  if (x->rank() == 0) return c.integer(0);
  Value* place = c.op(largest ? "ArgMax" : "ArgMin", {widened(c, c.has("dim") ? x : flattened(c, x))},
                      {{"axis", axis}, {"keepdims", keeps}});
  return keeps ? with_rank(c, place, x->rank()) : place;
}

Result arg_extreme(Call& c) { return place_of_extreme(c, c.name() == "argmax"); }
Result extreme_and_place(Call& c) {
  return {reduced(c, c.name() == "max" ? "ReduceMax" : "ReduceMin", c.self()), place_of_extreme(c, c.name() == "max")};
}

template <Value* (*test)(Builder&, Value*, const Ints&, bool)>
Result truth(Call& c) {
  Value* x = c.self();
  const Ints axes = c.has("dim") && c.ints_arg("dim").empty() ? Ints() : c.axes("dim", x);
  return c.cast(test(c, c.cast(x, DType::Bool), axes, c.flag("keepdim")),
                x->dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool);
}

Result log_sum_exp(Call& c) {
  Value* x = floating_self(c);
  const Ints axes = c.axes("dim", x);
  return logarithm_of_exponentials(c, x, axes, c.flag("keepdim"));
}

Result spread(Call& c) {
  // The count and the sum of squares would overflow 16 bits.
  const DType dtype = c.self()->dtype();
  Value* x = c.cast(c.self(), promote(dtype, DType::Float32));
  const Ints axes = c.axes("dim", x);
  const double correction = c.has("correction")                        ? c.real_arg("correction")
                            : !c.has("unbiased") || c.flag("unbiased") ? 1
                                                                       : 0;
  Value* mean = mean_along(c, x, axes, true);
  Value* centred = c.sub(x, mean);
  Value* freedom = c.op("Sub", {c.cast(count_along(c, x, axes), DType::Float32), c.scalar(DType::Float32, correction)});
  freedom = c.cast(c.op("Max", {freedom, c.scalar(DType::Float32, 0)}), x->dtype());
  Value* y = c.div(c.reduce("ReduceSum", c.mul(centred, centred), axes, c.flag("keepdim")), freedom);
  if (c.name().starts_with("std")) y = c.op("Sqrt", {y});
  y = c.cast(y, dtype);
  if (!c.name().ends_with("mean")) return y;
  return {y, c.cast(c.flag("keepdim") ? mean : c.squeeze(mean, axes), dtype)};
}

Result norm(Call& c) {
  Value* x = to_accumulate(c);
  const double order = c.has("p") ? c.real_arg("p") : c.has("ord") ? c.real_arg("ord") : 2;
  return vector_norm(c, x, order, c.axes("dim", x), c.flag("keepdim"));
}

Result matrix_norm(Call& c) {
  Value* x = to_accumulate(c);
  const Ints axes = c.has("dim") ? normalize_axes(c.ints_arg("dim"), x->rank()) : all_axes(x);
  if (!c.has("ord") || (axes.size() == 1 && c.arg("ord").is_number())) return norm(c);
  if (c.arg("ord").is(Kind::Text) && c.text_arg("ord") == "fro")
    return vector_norm(c, x, 2, c.axes("dim", x), c.flag("keepdim"));
  const double order = c.arg("ord").is_number() ? c.real_arg("ord") : 2;
  require(axes.size() == 2 && (std::abs(order) == 1 || std::isinf(order)),
          "norms of singular values are not supported");
  Value* sums = c.reduce("ReduceSum", c.op("Abs", {x}), {axes[std::isinf(order) ? 1 : 0]}, true);
  // The largest of no sums is 0.
  return c.op("Relu", {c.reduce(order > 0 ? "ReduceMax" : "ReduceMin", sums, axes, c.flag("keepdim"))});
}

Result distance(Call& c) {
  Value* gap = c.tensor(c.machine.call("aten::sub", {c.arg(0), c.arg(1)}));
  return vector_norm(c, gap, c.real_arg("p"), all_axes(gap), false);
}

Result running_sum(Call& c) {
  Value* x = to_accumulate(c);
  const int64_t axis = c.axis("dim", x);
  return x->rank() == 0 ? x : c.cast(c.op("CumSum", {widened(c, x), c.integer(axis)}), x->dtype());
}

Result running_product(Call& c) { return running(c, "Mul", to_accumulate(c), c.axis("dim", c.self())); }

/// The place is the last at which the extreme so far stands.
template <OpName op>
Result running_extreme(Call& c) {
  Value* x = c.self();
  const int64_t axis = c.axis("dim", x);
  if (x->rank() == 0) return {x, c.integer(0)};
  Value* best = running(c, op.view(), x, axis);
  Value* is_best = c.op("Equal", {widened(c, x), widened(c, best)});
  Value* places = c.op("Where", {is_best, positions(c, size_of(c, x, axis), x->rank() - axis - 1), c.integer(0)});
  return {best, running(c, "Max", places, axis)};
}

Result differences(Call& c) {
  const int64_t axis = c.axis("dim", c.self());
  const int64_t order = c.int_arg("n");
  Data parts{c.arg("prepend"), c.arg(0), c.arg("append")};
  std::erase(parts, Datum::none());
  Value* x = order == 0 ? c.self() : c.tensor(c.machine.call("aten::cat", {c.heap().list(parts), Datum::of(axis)}));
  c.heap().spend(element_count(Ints{order, 100}));
  for (int64_t i = 0; i < order; ++i) {
    const Values pair{c.slice(x, axis, 1), c.slice(x, axis, 0, -1)};
    x = x->dtype() == DType::Bool ? c.op("Xor", pair) : widened_op(c, "Sub", pair);
  }
  return x;
}

}  // namespace

Family reduction_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"sum", "self, dim=None, keepdim=False, dtype=None", sum, Role::Moves},
      {"nansum", "self, dim=None, keepdim=False, dtype=None", sum},
      {"prod", "self, dim=None, keepdim=False, dtype=None", prod},
      {"mean", "self, dim=None, keepdim=False, dtype=None", mean, Role::Moves},
      {"nanmean", "self, dim=None, keepdim=False, dtype=None", mean_of_numbers},
      {"count_nonzero", "self, dim=None", count_nonzero},
      {"sum_to_size", "self, size", sum_to_size},
      {"max", "self", extreme<"ReduceMax">},
      {"min", "self", extreme<"ReduceMin">},
      {"max min", "self, dim:i, keepdim=False", extreme_and_place},
      {"amax", "self, dim=[], keepdim=False", extreme<"ReduceMax">},
      {"amin", "self, dim=[], keepdim=False", extreme<"ReduceMin">},
      {"aminmax", "self, dim=None, keepdim=False", both_extremes},
      {"argmax argmin", "self, dim=None, keepdim=False", arg_extreme},
      {"all", "self, dim=None, keepdim=False", truth<all_true>},
      {"any", "self, dim=None, keepdim=False", truth<any_true>},
      {"logsumexp special_logsumexp", "self, dim, keepdim=False", log_sum_exp},
      {"var std var_mean std_mean", "self, unbiased:b", spread},
      {"var std var_mean std_mean", "self, dim=None, unbiased:b=True, keepdim=False", spread},
      {"var std var_mean std_mean", "self, dim=None, correction=None, keepdim=False", spread},
      {"norm", "self, p=None, dim=None, keepdim=False, dtype=None", norm},
      {"frobenius_norm", "self, dim=None, keepdim=False", norm},
      {"linalg_vector_norm", "self, ord=2, dim=None, keepdim=False, dtype=None", norm},
      {"linalg_norm", "self, ord=None, dim=None, keepdim=False, dtype=None", matrix_norm},
      {"linalg_matrix_norm", "self, ord=fro, dim=[-2;-1], keepdim=False, dtype=None", matrix_norm},
      {"dist", "self, other, p=2", distance},
      {"cumsum", "self, dim, dtype=None", running_sum},
      {"cumprod", "self, dim, dtype=None", running_product},
      {"cummax", "self, dim", running_extreme<"Max">},
      {"cummin", "self, dim", running_extreme<"Min">},
      {"diff", "self, n=1, dim=-1, prepend=None, append=None", differences},
  });
  return kOperators;
}

}  // namespace netgraft::torch
