// Sparse and ragged tensors, which are plain tensors of values beside their coordinates or the starts of their rows.
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/rows.hpp"

namespace netgraft::tensorflow {
namespace {

Outputs sparse_to_dense(Context& c) {
  c.ignore("validate_indices");  // It only turns unsorted or repeated indices into an error.
  Value* indices = c.cast(c.input(0), DType::Int64);
  if (indices->rank() < 2) indices = c.unsqueeze(indices, axis_range(indices->rank(), 2));
  Value* values = c.input(2);
  if (!values->has_rank() || values->rank() == 0) values = c.op("Expand", {values, c.sizes_of(indices, {0})});
  return scatter_nd(c, c.fill(c.input(1), c.input(3)), indices, values, "none");
}

Outputs sparse_reshape(Context& c) {
  Value* is_open = compare(c, "Less", c.input(2), 0);
  Value* stated = c.reduce("ReduceProd", c.where(is_open, c.integer(1), c.input(2)), {0}, false);
  Value* total = c.reduce("ReduceProd", c.input(1), {0}, false);
  Value* shape = c.where(is_open, c.div(total, c.op("Max", {stated, c.integer(1)})), c.input(2));
  Value* flat = c.reduce("ReduceSum", c.mul(c.input(0), strides_of(c, c.input(1))), {1}, true);
  return {coordinates_of(c, flat, shape), shape};
}

Outputs fill_empty_rows(Context& c) {
  Value* indices = c.input(0);
  Value* shape = c.input(2);
  Value* rows = c.gather(indices, c.integer(0), 1);
  Value* all_empty = c.fill(list_item(c, shape, 0), c.scalar(DType::Bool, 1));
  Value* is_empty = scatter_rows(c, all_empty, rows, c.fill(c.shape_of(rows), c.scalar(DType::Bool, 0)), "none");
  Value* empty_rows = c.transpose(c.op("NonZero", {is_empty}), {1, 0});
  Value* is_row_axis = one_hot_mask(c, c.integer(0), size_of(c, shape, 0), -1);
  Value* all_indices = c.concat({indices, c.mul(empty_rows, c.cast(is_row_axis, DType::Int64))}, 0);
  Value* values = c.concat({c.input(1), c.fill(c.sizes_of(empty_rows, {0}), c.input(3))}, 0);

  // TopK keeps the order of equal keys, and so of the entries of a row.
  Value* keys = c.op("Neg", {c.gather(all_indices, c.integer(0), 1)});
  Value* order = c.op_n("TopK", {keys, c.shape_of(keys)}, 2)[1];
  Value* places = scatter_rows(c, order, order, positions(c, size_of(c, order, 0)), "none");
  return {c.gather(all_indices, order), c.gather(values, order), is_empty,
          c.gather(places, positions(c, size_of(c, rows, 0)))};
}

Outputs ragged_range(Context& c) {
  Value* lengths = nullptr;
  if (is_float(c.input(0)->dtype())) {
    lengths = c.op("Ceil", {c.div(c.sub(c.input(1), c.input(0)), c.input(2))});
  } else {
    lengths = c.op("Neg", {floor_divide(c, c.sub(c.input(0), c.input(1)), c.input(2))});
  }
  lengths = c.op("Max", {as_index_list(c, lengths), c.integer(0)});
  Value* splits = splits_of(c, lengths);
  const auto [rows, columns] = rows_and_columns(c, splits);
  const auto of_row = [&](Value* x) { return x->rank() == 0 ? x : c.gather(x, rows); };
  Value* offsets = c.op("Mul", {c.cast(columns, c.input(0)->dtype()), of_row(c.input(2))});
  return {c.cast(splits, c.dtype_attr("Tsplits", DType::Int64)), c.add(of_row(c.input(0)), offsets)};
}

Outputs ragged_to_sparse(Context& c) {
  c.ignore("RAGGED_RANK");  // These two restate the number and the type of the splits.
  c.ignore("Tsplits");
  const size_t ragged_axes = c.inputs().size() - 1;
  Value* values = c.input(ragged_axes);
  Values levels;
  for (size_t i = 0; i < ragged_axes; ++i) levels.push_back(c.cast(c.input(i), DType::Int64));
  // An axis of the values is one more level, whose rows all have the same length.
  for (; values->rank() > 1; values = merge_axes(c, values, 0, 2)) {
    Value* row = positions(c, c.add(size_of(c, values, 0), c.integer(1)));
    levels.push_back(c.mul(row, size_of(c, values, 1)));
  }
  const Placement placement = place(c, levels);
  Value* shape =
      c.concat({c.slice(placement.shape, 0, 0, ragged_axes + 1), c.slice(c.shape_of(c.inputs().back()), 0, 1)}, 0);
  return {placement.coordinates, values, shape};
}

/// The inputs from `first` on describe the ragged axes by their splits, or by the row of each element.
Values partitions_as_splits(Context& c, size_t first) {
  c.ignore("num_row_partition_tensors");  // The number of those inputs.
  Values levels;
  Value* row_count = nullptr;
  for (const std::string& kind : c.strings_attr("row_partition_types")) {
    Value* partition = c.cast(c.input(first++), DType::Int64);
    if (kind == "FIRST_DIM_SIZE") {
      row_count = partition;
      continue;
    }
    require(kind == "ROW_SPLITS" || (kind == "VALUE_ROWIDS" && row_count != nullptr),
            "a partition by {} is not supported here", kind);
    levels.push_back(kind == "ROW_SPLITS" ? partition : splits_of(c, occurrences(c, partition, row_count)));
    row_count = c.gather(levels.back(), c.integer(-1));
  }
  return levels;
}

/// The wanted shape may pad or crop the ragged axes. A -1, for one size or for the whole shape, does neither.
Outputs ragged_to_dense(Context& c) {
  Value* values = c.input(1);
  const Values levels = partitions_as_splits(c, 3);
  const Placement placement = place(c, levels);
  const int64_t axes = std::ssize(levels) + 1;
  Value* wanted = placement.shape;
  if (c.input(0)->rank() > 0) {
    Value* stated = c.slice(c.cast(c.input(0), DType::Int64), 0, 0, axes);
    wanted = c.where(compare(c, "Less", stated, 0), placement.shape, stated);
  }
  Value* room = c.concat({c.op("Max", {wanted, placement.shape}), c.slice(c.shape_of(values), 0, 1)}, 0);
  Value* dense = scatter_nd(c, c.op("Expand", {c.input(2), room}), placement.coordinates, values, "none");
  if (wanted == placement.shape) return dense;
  return c.op("Slice", {dense, c.ints(Ints(axes, 0)), wanted, c.ints(axis_range(0, axes))});
}

}  // namespace

Family sparse_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"RaggedRange", ragged_range},
      {"RaggedTensorToSparse", ragged_to_sparse},
      {"RaggedTensorToTensor", ragged_to_dense},
      {"SparseFillEmptyRows", fill_empty_rows},
      {"SparseReshape", sparse_reshape},
      {"SparseToDense", sparse_to_dense},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
