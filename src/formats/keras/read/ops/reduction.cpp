// Reductions, orderings and products, as operators of keras.ops and as TensorFlow's functions.
#include <array>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/einsum.hpp"
#include "builder/statistics.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/families.hpp"

namespace netgraft::keras {
namespace {

Ints axes_of(Context& c, const Value* x) {
  return is_given(c, "axis") ? distinct_axes(integers(c, "axis"), x) : all_axes(x);
}

Value* reduced(Context& c, std::string_view op, Value* x) {
  return tf_op(c, op, {x, c.ints(axes_of(c, x))}, {{"keep_dims", c.flag("keepdims")}});
}

/// keras.ops adds up narrow integers in 32 bits.
Value* summable(Context& c) {
  Value* x = first(c);
  if (const auto dtype = dtype_option(c, "dtype")) return c.cast(x, *dtype);
  if (is_tensorflow(c) || is_float(x->dtype()) || bit_width(x->dtype()) >= 32) return x;
  return c.cast(x, is_unsigned(x->dtype()) ? DType::UInt32 : DType::Int32);
}

template <OpName op>
Outputs accumulation(Context& c) {
  return reduced(c, op.view(), summable(c));
}

template <OpName op>
Outputs extreme(Context& c) {
  Value* y = reduced(c, op.view(), first(c));
  return is_given(c, "initial") ? widened_op(c, op.view(), {y, tensor(c, "initial", y->dtype())}) : y;
}

template <OpName op>
Outputs truth(Context& c) {
  return reduced(c, op.view(), c.cast(first(c), DType::Bool));
}

Outputs mean(Context& c) { return reduced(c, "Mean", is_tensorflow(c) ? first(c) : as_float(c, first(c))); }

template <bool takes_root>
Outputs variance(Context& c) {
  Value* x = as_float(c, first(c));
  Value* centred = c.sub(x, c.reduce("ReduceMean", x, axes_of(c, x), true));
  Value* y = reduced(c, "Mean", c.mul(centred, centred));
  return takes_root ? c.op("Sqrt", {y}) : y;
}

Outputs log_sum_exp(Context& c) {
  Value* x = as_float(c, first(c));
  return logarithm_of_exponentials(c, x, axes_of(c, x), c.flag("keepdims"));
}

template <OpName op>
Outputs extreme_position(Context& c) {
  Value* x = first(c);
  const bool is_flat = !is_tensorflow(c) && !is_given(c, "axis");
  const int64_t axis = is_flat ? 0 : normalize_axis(integers(c, "axis", 1, 0)[0], x->rank());
  const DType dtype = dtype_option(c, "output_type").value_or(is_tensorflow(c) ? DType::Int64 : DType::Int32);
  Value* y = tf_op(c, op.view(), {is_flat ? flattened(c, x) : x, c.integer(axis)}, {{"output_type", dtype}});
  return c.flag("keepdims") ? c.unsqueeze(y, is_flat ? all_axes(x) : Ints{axis}) : y;
}

template <OpName op>
Outputs cumulative(Context& c) {
  Value* x = summable(c);
  if (!is_tensorflow(c) && !is_given(c, "axis")) x = flattened(c, x);
  return tf_op(c, op.view(), {x, c.integer(normalize_axis(integers(c, "axis", 1, 0)[0], x->rank()))},
               {{"exclusive", c.flag("exclusive")}, {"reverse", c.flag("reverse")}});
}

Outputs norm(Context& c) {
  Value* x = as_float(c, first(c));
  const Ints axes = axes_of(c, x);
  const auto* name = std::get_if<std::string>(c.source().attributes.find("ord"));
  if (name != nullptr) c.choice_attr("ord", {"euclidean", "fro"});
  const bool is_euclidean = name != nullptr || !is_given(c, "ord");
  require(is_euclidean || axes.size() == 1 || (is_tensorflow(c) && !is_given(c, "axis")),
          "the only matrix norm that is supported is Frobenius's");
  return vector_norm(c, x, is_euclidean ? 2 : number(c, "ord"), axes, c.flag("keepdims"));
}

Outputs normalize(Context& c) {
  Value* x = first(c);
  const Ints axes = axes_of(c, x);
  if (is_tensorflow(c)) return unit_length(c, x, axes, std::sqrt(number(c, "epsilon", 1e-12)));
  Value* length = vector_norm(c, x, number(c, "order", 2), axes, true);
  return c.div(x, c.op("Max", {length, c.scalar_like(x, number(c, "epsilon", 1e-7))}));
}

Outputs top_k(Context& c) {
  c.ignore("sorted");  // Without it any order is right.
  return tensorflow::translate_node(c, "TopKV2",
                                    {first(c), is_given(c, "k") ? tensor(c, "k", DType::Int64) : c.integer(1)}, 2);
}

template <bool gives_places>
Outputs sort(Context& c) {
  c.ignore("stable");  // The order of equals is kept anyway.
  Value* x = first(c);
  if (!is_tensorflow(c) && !is_given(c, "axis")) x = flattened(c, x);
  const int64_t axis = normalize_axis(integers(c, "axis", 1, -1)[0], x->rank());
  const bool descends = c.choice_attr("direction", {"ASCENDING", "DESCENDING"}) == "DESCENDING";
  const Values sorted = extremes(c, x, c.sizes_of(x, {axis}), axis, descends);
  return gives_places ? c.cast(sorted[1], DType::Int32) : sorted[0];
}

Outputs matmul(Context& c) {
  for (const char* hint : {"a_is_sparse", "b_is_sparse", "grad_a", "grad_b"}) c.ignore(hint);
  Values factors = promoted(c, {"0", given_name(c, {"1", "b"})});
  for (const size_t i : {0, 1}) {
    const char side = static_cast<char>('a' + i);
    const bool is_transposed = c.flag(fmt::format("transpose_{}", side));
    if (c.flag(fmt::format("adjoint_{}", side)) || is_transposed) {
      factors[i] = with_axes_last(c, factors[i], normalize_axes({-1, -2}, factors[i]->rank()));
    }
  }
  return widened_op(c, "MatMul", factors);
}

Outputs sum_products(Context& c) {
  Strings names;
  while (is_given(c, std::to_string(names.size()))) names.push_back(std::to_string(names.size()));
  return einsum(c, c.text_attr("subscripts"), promoted(c, names));
}

}  // namespace

Family reduction_operators() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"ops.All", truth<"All">},
      {"ops.Amax", extreme<"Max">},
      {"ops.Amin", extreme<"Min">},
      {"ops.Any", truth<"Any">},
      {"ops.Argmax", extreme_position<"ArgMax">},
      {"ops.Argmin", extreme_position<"ArgMin">},
      {"ops.Argsort", sort<true>},
      {"ops.Cumprod", cumulative<"Cumprod">},
      {"ops.Cumsum", cumulative<"Cumsum">},
      {"ops.Einsum", sum_products},
      {"ops.Logsumexp", log_sum_exp},
      {"ops.Matmul", matmul},
      {"ops.Max", extreme<"Max">},
      {"ops.Mean", mean},
      {"ops.Min", extreme<"Min">},
      {"ops.Norm", norm},
      {"ops.Normalize", normalize},
      {"ops.Prod", accumulation<"Prod">},
      {"ops.Sort", sort<false>},
      {"ops.Std", variance<true>},
      {"ops.Sum", accumulation<"Sum">},
      {"ops.TopK", top_k},
      {"ops.Var", variance<false>},
      {"tf.argmax", extreme_position<"ArgMax">},
      {"tf.argmin", extreme_position<"ArgMin">},
      {"tf.argsort", sort<true>},
      {"tf.cumsum", cumulative<"Cumsum">},
      {"tf.l2_normalize", normalize},
      {"tf.matmul", matmul},
      {"tf.norm", norm},
      {"tf.reduce_all", truth<"All">},
      {"tf.reduce_any", truth<"Any">},
      {"tf.reduce_logsumexp", log_sum_exp},
      {"tf.reduce_max", extreme<"Max">},
      {"tf.reduce_mean", mean},
      {"tf.reduce_min", extreme<"Min">},
      {"tf.reduce_prod", accumulation<"Prod">},
      {"tf.reduce_std", variance<true>},
      {"tf.reduce_sum", accumulation<"Sum">},
      {"tf.reduce_variance", variance<false>},
      {"tf.sort", sort<false>},
      {"tf.top_k", top_k},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
