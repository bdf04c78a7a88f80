// Reductions, scans, and searches along an axis.
#include <algorithm>
#include <array>
#include <limits>

#include "analysis/traits.hpp"
#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "ir/sources.hpp"

namespace netgraft::tensorflow {
namespace {

/// Whether the axes are range(0, rank(x)), which is how TensorFlow says "all" when it doesn't know the rank.
bool reduces_all_axes(const Context& c) {
  const Node* range = c.source().input(1)->producer();
  const Node* rank = range != nullptr && range->op == "Range" ? range->input(1)->producer() : nullptr;
  return rank != nullptr && rank->op == "Rank" && c.lowered(rank->input(0)) == c.input(0) &&
         constant_scalar(c.lowered(range->input(0))) == 0 && constant_scalar(c.lowered(range->input(2))) == 1;
}

/// Reduces `x`, which has the shape of the node's input, over the node's axes. No axes means no change.
Value* reduce_over_axes(Context& c, std::string_view op, Value* x, bool always_keep_dims = false) {
  const bool keep_dims = c.flag("keep_dims") || always_keep_dims;
  if (const auto axes = constant_ints(c.input(1))) return c.reduce(op, x, *axes, keep_dims);
  if (reduces_all_axes(c)) return c.op(op, {x}, {{"keepdims", keep_dims}});
  return c.op(op, {x, as_index_list(c, c.input(1))}, {{"keepdims", keep_dims}, {"noop_with_empty_axes", 1}});
}

template <OpName op>
Outputs reduction(Context& c) {
  return c.cast(reduce_over_axes(c, op.view(), widened(c, c.input(0))), c.input(0)->dtype());
}

/// Runtimes have no convolution of an empty image, so its result isn't empty.
bool follows_convolution(const Value& x) {
  constexpr int kMostValues = 64;
  int visited = 0;
  bool found = false;
  walk_back(x, [&](const Value& value) {
    const Node* node = value.producer();
    if (node == nullptr || ++visited > kMostValues) return false;
    found = found || node->is("Conv") || node->is("ConvTranspose");
    return is_elementwise(*node) || node->is("Transpose") || node->is("Concat") || node->is("BatchNormalization") ||
           is_reshaping(*node);
  });
  return found;
}

bool may_average_nothing(Context& c) {
  const Value* x = c.input(0);
  const auto stated = constant_ints(c.input(1));
  if (!stated || !x->has_rank()) return true;
  const Ints axes = distinct_axes(*stated, x);
  if (std::ranges::any_of(axes, [&](int64_t axis) { return x->dim(axis) == 0; })) return true;
  if (std::ranges::all_of(axes, [&](int64_t axis) { return x->dim(axis).is_constant(); })) return false;
  return axes[0] == 0 || !follows_convolution(*x);
}

/// Integers are summed in 64 bits.
Outputs mean(Context& c) {
  Value* x = c.input(0);
  if (!is_float(x->dtype())) return c.cast(reduce_over_axes(c, "ReduceMean", c.cast(x, DType::Int64)), x->dtype());
  Value* y = reduce_over_axes(c, "ReduceMean", x);
  if (!may_average_nothing(c)) return y;
  // ONNX leaves the mean of nothing open, and ONNX Runtime gives 0.
  return c.where(c.cast(c.op("Size", {x}), DType::Bool), y, c.scalar_like(x, std::numeric_limits<double>::quiet_NaN()));
}

/// ONNX Runtime misorders 64-bit integers from 2^31 on, where sizes never are. Their halves are exact as float64.
template <OpName op>
Outputs extreme(Context& c) {
  Value* x = widened(c, c.input(0));
  if (x->dtype() != DType::Int64 || is_non_negative(x)) return reduction<op>(c);
  constexpr int64_t kHalf = int64_t{1} << 32;
  Value* high = c.div(x, c.integer(kHalf));
  Value* low = c.cast(c.sub(x, c.mul(high, c.integer(kHalf))), DType::Float64);
  high = c.cast(high, DType::Float64);
  Value* is_candidate = c.op("Equal", {high, reduce_over_axes(c, op.view(), high, true)});
  low = c.where(is_candidate, low, c.scalar_like(low, op.view() == "ReduceMax" ? -kHalf : kHalf));
  const auto best = [&](Value* half) { return c.cast(reduce_over_axes(c, op.view(), half), DType::Int64); };
  return c.cast(c.op("Add", {c.mul(best(high), c.integer(kHalf)), best(low)}), c.input(0)->dtype());
}

/// Counting gives the right answer for an empty axis at every opset, which a maximum doesn't.
Value* any_of(Context& c, Value* x) { return c.cast(reduce_over_axes(c, "ReduceSum", widened(c, x)), DType::Bool); }
Outputs any(Context& c) { return any_of(c, c.input(0)); }
Outputs all(Context& c) { return c.op("Not", {any_of(c, c.op("Not", {c.input(0)}))}); }

Outputs euclidean_norm(Context& c) {
  Value* x = c.input(0);
  Value* squares = reduce_over_axes(c, "ReduceSum", widened_op(c, "Mul", {x, x}));
  return c.cast(c.op("Sqrt", {is_float(x->dtype()) ? squares : c.cast(squares, DType::Float64)}), x->dtype());
}

/// The first of equal elements wins in both.
template <OpName op>
Outputs extreme_position(Context& c) {
  Value* x = widened(c, c.input(0));
  int64_t axis = c.int_input(1, "axis");
  if (x->has_rank()) axis = normalize_axis(axis, x->rank());
  return c.cast(c.op(op.view(), {x}, {{"axis", axis}, {"keepdims", 0}}), c.dtype_attr("output_type", DType::Int64));
}

Outputs cumulative_sum(Context& c) {
  Value* sums = c.op("CumSum", {widened(c, c.input(0)), as_index(c, c.input(1))},
                     {{"exclusive", c.flag("exclusive")}, {"reverse", c.flag("reverse")}});
  return c.cast(sums, c.input(0)->dtype());
}

Outputs cumulative_product(Context& c) {
  return running_product(c, c.input(0), c.int_input(1, "axis"), c.flag("exclusive"), c.flag("reverse"));
}

Outputs top_k(Context& c) {
  c.ignore("sorted");  // Without it any order is right, so the sorted one is too.
  Value* k = c.has_attr("k") ? c.ints({c.int_attr("k")}) : as_index_list(c, c.input(1));
  const Values found = c.op_n("TopK", {widened(c, c.input(0)), k}, 2);
  return {c.cast(found[0], c.input(0)->dtype()), c.cast(found[1], c.dtype_attr("index_type", DType::Int32))};
}

Outputs nth_element(Context& c) {
  Value* count = as_index_list(c, c.op("Add", {as_index(c, c.input(1)), c.integer(1)}));
  Value* best = extremes(c, c.input(0), count, -1, c.flag("reverse"))[0];
  return c.gather(best, c.integer(-1), best->rank() - 1);
}

/// A scalar is true unless it is zero or the empty string, and any other tensor unless it has no elements.
Outputs to_bool(Context& c) {
  Value* x = c.input(0);
  if (x->rank() > 0) return c.cast(c.op("Size", {x}), DType::Bool);
  if (x->dtype() != DType::String) return c.cast(x, DType::Bool);
  return c.op("Not", {c.op("Equal", {x, c.constant(Tensor::of_strings({}, {""}))})});
}

Value* count_along_last_axis(Builder& b, Value* mask, DType dtype) {
  return b.reduce("ReduceSum", b.cast(mask, dtype), {-1}, false);
}

/// Ties count as inside. A target that is out of range, or a row with a score that isn't finite, gives false.
Outputs in_top_k(Context& c) {
  Value* scores = c.input(0);
  Value* k = c.has_attr("k") ? c.integer(c.int_attr("k")) : as_index(c, c.input(2));
  Value* is_target = one_hot_mask(c, c.input(1), size_of(c, scores, 1), -1);
  Value* target_score = c.reduce("ReduceSum", c.where(is_target, scores, c.scalar_like(scores, 0)), {1}, true);
  Value* better = count_along_last_axis(c, c.op("Greater", {scores, target_score}), DType::Int64);
  Value* has_target = c.cast(count_along_last_axis(c, is_target, DType::Int32), DType::Bool);
  Value* broken = count_along_last_axis(c, c.op("Not", {is_finite(c, scores)}), DType::Int32);
  return c.op("And", {c.op("And", {c.op("Less", {better, k}), has_target}), compare(c, "Equal", broken, 0)});
}

/// How many elements of each sorted row compare as `op` with each value.
template <OpName op>
Outputs search_sorted(Context& c) {
  Value* passed = c.op(op.view(), {c.unsqueeze(c.input(0), {1}), c.unsqueeze(c.input(1), {2})});
  return count_along_last_axis(c, passed, c.dtype_attr("out_type", DType::Int32));
}

Outputs bucketize(Context& c) {
  const Reals limits = c.reals_attr("boundaries");
  // The boundaries are float32, and integers are compared as such.
  Value* x = c.cast(c.input(0), c.input(0)->dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
  Value* boundaries = c.constant(Tensor::of_reals(x->dtype(), {std::ssize(limits)}, limits));
  // Counting from the top puts NaN in the last bucket.
  Value* above = count_along_last_axis(c, c.op("Less", {c.unsqueeze(x, {-1}), boundaries}), DType::Int32);
  return c.sub(c.scalar_like(above, static_cast<double>(limits.size())), above);
}

Outputs list_difference(Context& c) {
  Value* matches = c.op("Equal", {c.unsqueeze(c.input(0), {1}), c.input(1)});
  Value* is_kept = compare(c, "Equal", count_along_last_axis(c, matches, DType::Int32), 0);
  Value* kept = places_where(c, is_kept);
  return {c.gather(c.input(0), kept), c.cast(kept, c.dtype_attr("out_idx", DType::Int32))};
}

}  // namespace

Family reduce_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"All", all},
      {"Any", any},
      {"ArgMax", extreme_position<"ArgMax">},
      {"ArgMin", extreme_position<"ArgMin">},
      {"Bucketize", bucketize},
      {"Cumprod", cumulative_product},
      {"Cumsum", cumulative_sum},
      {"EuclideanNorm", euclidean_norm},
      {"InTopK", in_top_k},
      {"InTopKV2", in_top_k},
      {"ListDiff", list_difference},
      {"LowerBound", search_sorted<"Less">},
      {"Max", extreme<"ReduceMax">},
      {"Mean", mean},
      {"Min", extreme<"ReduceMin">},
      {"NthElement", nth_element},
      {"Prod", reduction<"ReduceProd">},
      {"Sum", reduction<"ReduceSum">},
      {"ToBool", to_bool},
      {"TopK", top_k},
      {"TopKV2", top_k},
      {"UpperBound", search_sorted<"LessOrEqual">},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
