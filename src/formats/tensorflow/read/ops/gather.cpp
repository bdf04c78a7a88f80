// Gathering and scattering, and the operators that make or consume lists of indices.
#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

/// An index that is out of range is an error, as in ONNX, unless a node asks for it to be skipped.
Value* checked_indices(Context& c, size_t input) {
  c.choice_attr("bad_indices_policy", {"", "DEFAULT", "ERROR"});
  return c.cast(c.input(input), DType::Int64);
}

Outputs gather(Context& c) {
  c.ignore("dtype");             // Of the variable.
  c.ignore("validate_indices");  // TensorFlow ignores it too.
  Value* data = c.input(0);
  Value* indices = c.cast(c.input(1), widely_supported(c.input(1)->dtype()));
  int64_t batch_axes = c.int_attr("batch_dims", 0);
  if (batch_axes < 0) batch_axes += indices->rank();
  int64_t axis = c.optional_input(2) != nullptr ? c.int_input(2, "axis") : batch_axes;
  if (data->has_rank()) axis = normalize_axis(axis, data->rank());
  return gather_batched(c, data, indices, axis, batch_axes);
}

Outputs gather_nd(Context& c) {
  c.ignore("dtype");  // Of the variable.
  Value* data = c.input(0);
  Value* indices = checked_indices(c, 1);
  if (!indices->has_rank() || indices->dim(-1) != 0) return c.op("GatherND", {data, indices});
  // An empty index picks the whole tensor, which ONNX doesn't allow.
  return c.op("Expand", {data, c.concat({c.slice(c.shape_of(indices), 0, 0, -1), c.shape_of(data)}, 0)});
}

/// Updates for one place add up.
Outputs scatter_into_zeros(Context& c) {
  Value* updates = c.cast(c.input(1), widely_supported(c.input(1)->dtype()));
  Value* zeros = c.fill(c.input(2), c.scalar_like(updates, 0));
  return c.cast(scatter_nd(c, zeros, checked_indices(c, 0), updates, "add"), c.input(1)->dtype());
}

template <OpName reduction>
Outputs scatter(Context& c) {
  Value* indices = checked_indices(c, 1);
  Value* updates = c.input(2);
  if (c.source_op() == "TensorScatterSub") updates = widened_op(c, "Neg", {updates});
  return scatter_nd(c, c.input(0), indices, updates, reduction.view());
}

Outputs one_hot(Context& c) {
  Value* mask = one_hot_mask(c, c.input(0), c.input(1), c.int_attr("axis", -1));
  Value* on = c.input(2);
  Value* off = c.input(3);
  if (constant_scalar(on) == 1 && constant_scalar(off) == 0) return c.cast(mask, on->dtype());
  return select(c, mask, on, off);
}

Outputs true_positions(Context& c) {
  Value* mask = c.cast(c.input(0), DType::Bool);
  if (mask->has_rank() && mask->rank() > 0) return c.transpose(c.op("NonZero", {mask}), {1, 0});
  // Runtimes disagree on a scalar, so the mask gets an extra axis, whose coordinate is then dropped.
  return c.transpose(c.slice(c.op("NonZero", {c.unsqueeze(mask, {0})}), 0, 1), {1, 0});
}

/// Values come in the order of their first occurrence.
Outputs unique(Context& c) {
  Value* x = c.input(0);
  const DType index_type = c.dtype_attr("out_idx", DType::Int32);
  Attributes attributes{{"sorted", 0}};
  const Ints axes = c.optional_input(1) != nullptr ? c.ints_input(1, "axis") : Ints();
  require(axes.size() <= 1, "it takes one axis, not {}", axes.size());
  if (!axes.empty()) attributes.set({"axis", axes[0]});
  const bool is_whole = is_integer(x->dtype()) || x->dtype() == DType::Bool;
  const Values found = c.op_n("Unique", {is_whole ? c.cast(x, DType::Int64) : x}, 4, attributes);
  return {c.cast(found[0], x->dtype()), c.cast(found[2], index_type), c.cast(found[3], index_type)};
}

Outputs partition(Context& c) {
  c.ignore("num_partitions");  // The number of outputs.
  const int64_t rank = c.input(1)->rank();
  Value* rows = merge_axes(c, c.input(0), 0, rank);
  Value* owners = merge_axes(c, c.input(1), 0, rank);
  Values parts(c.source().output_count());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!c.is_output_used(i)) continue;
    Value* is_owned = compare(c, "Equal", owners, static_cast<double>(i));
    parts[i] = gather_batched(c, rows, places_where(c, is_owned), 0, 0);
  }
  return parts;
}

}  // namespace

Family gather_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"DynamicPartition", partition},
      {"Gather", gather},
      {"GatherNd", gather_nd},
      {"GatherV2", gather},
      {"OneHot", one_hot},
      {"ResourceGather", gather},
      {"ResourceGatherNd", gather_nd},
      {"ScatterNd", scatter_into_zeros},
      {"TensorScatterAdd", scatter<"add">},
      {"TensorScatterMax", scatter<"max">},
      {"TensorScatterMin", scatter<"min">},
      {"TensorScatterSub", scatter<"add">},
      {"TensorScatterUpdate", scatter<"none">},
      {"Unique", unique},
      {"UniqueV2", unique},
      {"UniqueWithCounts", unique},
      {"UniqueWithCountsV2", unique},
      {"Where", true_positions},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
