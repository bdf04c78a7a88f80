// Reductions, norms and sorting.
#include <cmath>
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

bool keeps_axes(Context& c) { return c.flag(either_name(c, "keepdim", "keep_dim")); }

/// No axes means all of them.
Ints axes_of(Context& c) {
  const Value* x = c.input(0);
  const Ints axes = known_ints(c, 1, either_name(c, "axis", "dim"), is_pir(c) ? Ints() : Ints{0});
  if (c.flag("reduce_all") || axes.empty()) return all_axes(x);
  if (!x->has_rank() && axes.size() == 1) return {axes[0]};
  return x->rank() == 0 ? Ints() : distinct_axes(axes, x);
}

/// Reduces `x`, which stands for the first operand.
Value* reduced(Context& c, std::string_view op, Value* x) {
  c.ignore("in_dtype");  // The operand has its own.
  x = c.cast(x, type_attr(c, either_name(c, "dtype", "out_dtype"), x->dtype()));
  const Ints axes = axes_of(c);
  return widened_reduce(c, op, x, axes, keeps_axes(c));
}

template <OpName op>
Outputs reduction(Context& c) {
  return reduced(c, op.view(), c.input(0));
}

/// Newer releases add up narrow integers in 64 bits.
Outputs sum(Context& c) {
  Value* x = c.input(0);
  const bool widens = !is_float(x->dtype()) && c.source().output()->dtype() == DType::Int64;
  return reduced(c, "ReduceSum", widens ? c.cast(x, DType::Int64) : x);
}

Value* any_of(Context& c, Value* mask) {
  c.ignore("in_dtype");
  c.ignore("out_dtype");
  const Ints axes = axes_of(c);
  return any_true(c, mask, axes, keeps_axes(c));
}

Outputs any(Context& c) { return any_of(c, c.cast(c.input(0), DType::Bool)); }
Outputs all(Context& c) { return c.op("Not", {any_of(c, c.op("Not", {c.cast(c.input(0), DType::Bool)}))}); }
Outputs mean_of_all(Context& c) { return c.reduce("ReduceMean", c.input(0), all_axes(c.input(0)), false); }

template <OpName op>
Outputs position_of_extreme(Context& c) {
  Value* x = widened(c, c.input(0));
  const bool keeps = c.flag("keepdims");
  const int64_t axis = known_int(c, 1, "axis", 0);
  const DType dtype = type_attr(c, "dtype", DType::Int64);
  if (!c.flag("flatten") && x->rank() > 0) {
    return c.cast(c.op(op.view(), {x}, {{"axis", normalize_axis(axis, x->rank())}, {"keepdims", keeps}}), dtype);
  }
  Value* position = c.op(op.view(), {flattened(c, x)}, {{"axis", 0}, {"keepdims", false}});
  return c.cast(c.unsqueeze(position, keeps ? all_axes(x) : Ints()), dtype);
}

Outputs top_k(Context& c) {
  c.ignore("sorted");  // Without it any order is right, so the sorted one is too.
  Value* count = as_index_list(c, scalar_argument(c, 1, "k", DType::Int64, 1));
  return extremes(c, c.input(0), count, c.int_attr("axis", -1), c.flag("largest", true));
}

Outputs argsort(Context& c) {
  c.ignore("stable");  // TopK always is.
  const int64_t axis = c.int_attr("axis", -1);
  Value* x = c.input(0);
  return extremes(c, x, x->rank() > 0 ? c.sizes_of(x, {axis}) : nullptr, axis, c.flag("descending"));
}

Outputs cumulative_sum(Context& c) {
  Value* x = c.flag("flatten") ? flattened(c, c.input(0)) : c.input(0);
  Value* axis = scalar_argument(c, 1, "axis", DType::Int64, -1);
  const Attributes attributes{{"exclusive", c.flag("exclusive")}, {"reverse", c.flag("reverse")}};
  if (x->has_rank() && x->rank() == 0) return c.flag("exclusive") ? c.scalar_like(x, 0) : x;
  return c.cast(c.op("CumSum", {widened(c, x), axis}, attributes), x->dtype());
}

Outputs p_norm(Context& c) {
  c.ignore("epsilon");  // For the gradient.
  Value* x = c.input(0);
  const Ints axes{c.int_attr("axis", -1)};
  const bool takes_all = c.flag("asvector") || x->rank() == 0;
  return vector_norm(c, x, c.real_attr("porder", 2), takes_all ? all_axes(x) : axes, keeps_axes(c));
}

Outputs distance(Context& c) {
  Value* difference = c.sub(c.input(0), c.input(1));
  return vector_norm(c, difference, c.real_attr("p", 2), all_axes(difference), false);
}

Outputs normalize(Context& c) {
  Value* x = c.input(0);
  Value* squares = c.reduce("ReduceSumSquare", x, {c.int_attr("axis")}, true);
  Value* norm = c.op("Sqrt", {c.add(squares, c.scalar_like(x, c.real_attr("epsilon", 1e-10)))});
  return {c.div(x, norm), norm};
}

constexpr std::string_view kReduced = "X AxisTensor|AxisTensorList|dim";

Outputs kth_value(Context& c) {
  return kth_smallest(c, c.input(0), c.integer(c.int_attr("k", 1)), c.int_attr("axis", -1), c.flag("keepdim"));
}

Outputs cumulative_product(Context& c) {
  return running_product(c, c.input(0), c.int_attr("dim"), c.flag("exclusive"), c.flag("reverse"));
}

Outputs cosine(Context& c) {
  Value* x = merge_axes(c, c.input(0), 1, c.input(0)->rank());
  Value* y = merge_axes(c, c.input(1), 1, c.input(1)->rank());
  Value* lengths = c.op("Mul", {vector_norm(c, x, 2, {1}, true), vector_norm(c, y, 2, {1}, true)});
  return c.div(c.reduce("ReduceSum", c.mul(x, y), {1}, true), lengths);
}

Outputs find_places(Context& c) {
  Value* places = search_sorted(c, c.input(0), c.input(1), c.flag("right"));
  return c.cast(places, c.flag("out_int32") ? DType::Int32 : DType::Int64);
}

/// Of an even number it is the lower middle one, or the mean of both. A NaN among them makes it NaN.
Outputs median(Context& c) {
  const Ints axes = known_ints(c, 1, "axis");
  require(axes.size() <= 1, "only one axis, or all, are supported");
  Value* x = axes.empty() ? flattened(c, c.input(0)) : c.input(0);
  const int64_t axis = axes.empty() ? 0 : normalize_axis(axes[0], x->rank());
  const auto middle = [&](int64_t offset) {
    return kth_smallest(c, x, c.div(c.add(size_of(c, x, axis), c.integer(offset)), c.integer(2)), axis, true);
  };
  Values found = middle(1);
  if (c.choice_attr("mode", {"avg", "min"}) == "avg") found = {times(c, c.add(found[0], middle(2)[0]), 0.5)};
  if (is_float(x->dtype())) {
    Value* is_nan = c.op("IsNaN", {x});
    Value* has_nan = any_true(c, is_nan, {axis}, true);
    found[0] = c.where(has_nan, c.scalar_like(x, NAN), found[0]);
    if (found.size() > 1)
      found[1] = c.where(has_nan, c.op("ArgMax", {c.cast(is_nan, DType::Int32)}, {{"axis", axis}}), found[1]);
  }
  for (Value*& y : found) {
    if (!c.flag("keepdim") || axes.empty()) y = c.squeeze(y, {axis});
    if (c.flag("keepdim") && axes.empty()) y = with_rank(c, y, c.input(0)->rank());
  }
  return found;
}

}  // namespace

Family reduce_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"all", "reduce_all", all, kReduced},
      {"any", "reduce_any", any, kReduced},
      {"argmax", "arg_max", position_of_extreme<"ArgMax">, "X axis"},
      {"argmin", "arg_min", position_of_extreme<"ArgMin">, "X axis"},
      {"argsort", "argsort", argsort, "X", "Out Indices"},
      {"", "cos_sim", cosine, "X Y"},
      {"cumprod", "cumprod", cumulative_product},
      {"cumsum", "cumsum", cumulative_sum, "X axis"},
      {"dist", "dist", distance, "X Y"},
      {"frobenius_norm", "frobenius_norm", reduction<"ReduceL2">, kReduced},
      {"kthvalue", "kthvalue", kth_value, "X", "Out Indices"},
      {"logsumexp", "logsumexp", reduction<"ReduceLogSumExp">},
      {"max amax", "reduce_max reduce_amax", reduction<"ReduceMax">, kReduced},
      {"mean", "reduce_mean", reduction<"ReduceMean">, kReduced},
      {"mean_all", "mean", mean_of_all},
      {"min amin", "reduce_min reduce_amin", reduction<"ReduceMin">, kReduced},
      {"norm", "norm", normalize, "X", "Out Norm"},
      {"p_norm", "p_norm", p_norm},
      {"prod", "reduce_prod", reduction<"ReduceProd">, kReduced},
      {"searchsorted", "searchsorted", find_places, "SortedSequence Values"},
      {"sum", "reduce_sum", sum, kReduced},
      {"topk", "top_k top_k_v2", top_k, "X K", "Out Indices"},
      {"median", "", median},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
