// Operators that make, index or compute with sparse and ragged tensors.
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"
#include "formats/tensorflow/read/ops/rows.hpp"

namespace netgraft::tensorflow {
namespace {

/// From scores [T, N, classes] and lengths to a sparse matrix of labels, and the negated sum of the best scores.
Outputs decode_greedily(Context& c) {
  Value* scores = c.transpose(of_rank(c, c.input(0), 3), {1, 0, 2});
  Value* labels = c.op("ArgMax", {scores}, {{"axis", 2}, {"keepdims", 0}});
  Value* steps = positions(c, size_of(c, scores, 1));
  Value* is_inside = c.op("Less", {steps, c.unsqueeze(c.cast(of_rank(c, c.input(1), 1), DType::Int64), {1})});
  const int64_t stated_blank = c.int_attr("blank_index", -1);
  Value* blank = c.integer(stated_blank);
  if (stated_blank < 0) blank = c.add(size_of(c, scores, 2), blank);
  Value* is_dropped = c.op("Equal", {labels, blank});
  if (c.flag("merge_repeated")) {
    Value* previous = c.pad(c.slice(labels, 1, 0, -1), {0, 1, 0, 0}, "constant", c.integer(-1));
    is_dropped = c.op("Or", {is_dropped, c.op("Equal", {labels, previous})});
  }
  Value* kept = places_where(c, merge_axes(c, c.op("And", {is_inside, c.op("Not", {is_dropped})}), 0, 2));
  Value* rows = c.div(kept, size_of(c, scores, 1));
  const Placement placement = place_in_rows(c, rows, size_of(c, scores, 0));
  Value* costs = c.op("Neg", {c.reduce("ReduceMax", scores, {2}, false)});
  return {placement.coordinates, c.gather(merge_axes(c, labels, 0, 2), kept), placement.shape,
          c.reduce("ReduceSum", c.where(is_inside, costs, c.scalar_like(costs, 0)), {1}, true)};
}

Outputs gather_ragged(Context& c) {
  c.ignore("PARAMS_RAGGED_RANK");  // These two follow from the operands.
  c.ignore("OUTPUT_RAGGED_RANK");
  require(c.inputs().size() > 2, "it has no ragged axis");
  const size_t ragged_axes = c.inputs().size() - 2;
  Value* indices = c.cast(c.input(ragged_axes + 1), DType::Int64);
  Values results;
  // The axes of the indices become levels whose rows all have the same length.
  for (int64_t axis = 1; axis < indices->rank(); ++axis) {
    Value* count = count_along(c, indices, axis_range(0, axis));
    results.push_back(c.op("Mul", {positions(c, c.add(count, c.integer(1))), size_of(c, indices, axis)}));
  }
  Value* picked = merge_axes(c, indices, 0, indices->rank());
  for (size_t level = 0; level < ragged_axes; ++level) {
    Value* splits = c.cast(c.input(level), DType::Int64);
    Value* starts = c.gather(splits, picked);
    Value* new_splits = splits_of(c, c.sub(c.gather(splits, c.add(picked, c.integer(1))), starts));
    if (level > 0 || indices->rank() > 0) results.push_back(new_splits);
    const auto [rows, columns] = rows_and_columns(c, new_splits);
    picked = c.add(c.gather(starts, rows), columns);
  }
  const DType splits_type = c.dtype_attr("Tsplits", DType::Int64);
  for (Value*& splits : results) splits = c.cast(splits, splits_type);
  results.push_back(gather_batched(c, c.input(ragged_axes), picked, 0, 0));
  return results;
}

/// The distinct elements of two vectors in rising order, and the places of each vector's elements among them.
Values sorted_together(Builder& b, const Values& vectors) {
  const Values found = b.op_n("Unique", {b.concat(vectors, 0)}, 3);
  Value* boundary = b.sizes_of(vectors[0], {0});
  return {found[0], b.op("Slice", {found[2], b.ints({0}), boundary}),
          b.op("Slice", {found[2], boundary, b.ints({INT64_MAX})})};
}

/// Each vector along the last axis is a set. The result is sparse, and sorted within each set.
Outputs combine_sets(Context& c) {
  c.ignore("validate_indices");  // For sparse operands.
  require(c.has_attr("set_operation"), "attribute set_operation is missing");
  const std::string operation = c.choice_attr("set_operation", {"a-b", "b-a", "intersection", "union"});
  const DType dtype = c.input(0)->dtype();
  const int64_t batch_axes = c.input(0)->rank() - 1;
  require(batch_axes > 0, "its operands should have at least two axes");
  const auto elements = [&](size_t index) {
    return c.cast(merge_axes(c, c.input(index), 0, batch_axes + 1), is_integer(dtype) ? DType::Int64 : dtype);
  };
  const Values alphabet = sorted_together(c, {elements(0), elements(1)});

  // One number for each pair of a set and an element puts all of them in order at once.
  const auto at_least_one = [&](Value* size) { return c.op("Max", {size, c.integer(1)}); };
  Value* letters = at_least_one(size_of(c, alphabet[0], 0));
  const auto keys_of = [&](size_t index) {
    Value* ranks = alphabet[index + 1];
    Value* set = c.op("Div", {positions(c, size_of(c, ranks, 0)), at_least_one(size_of(c, c.input(index), -1))});
    return c.add(c.mul(set, letters), ranks);
  };
  const Values keys = sorted_together(c, {keys_of(0), keys_of(1)});
  Value* kept = keys[0];
  if (operation != "union") {
    const auto is_in = [&](size_t index, bool is_wanted) {
      Value* count = occurrences(c, keys[index + 1], size_of(c, keys[0], 0));
      return compare(c, is_wanted ? "Greater" : "Equal", count, 0);
    };
    kept = c.gather(kept, places_where(c, c.op("And", {is_in(0, operation != "b-a"), is_in(1, operation != "a-b")})));
  }

  Value* batch = c.sizes_of(c.input(0), axis_range(0, batch_axes));
  Value* sets = c.div(kept, letters);
  const Placement placement = place_in_rows(c, sets, c.reduce("ReduceProd", batch, {0}, false));
  return {c.concat({coordinates_of(c, c.unsqueeze(sets, {1}), batch), c.slice(placement.coordinates, 1, 1)}, 1),
          c.cast(c.gather(alphabet[0], c.sub(kept, c.mul(sets, letters))), dtype),
          c.concat({batch, c.slice(placement.shape, 0, 1)}, 0)};
}

Outputs sparse_times_dense(Context& c) {
  require(is_arithmetic(c.input(1)->dtype()), "matrices of type {} are not supported", c.input(1)->dtype());
  Value* indices = c.cast(of_rank(c, c.input(0), 2), DType::Int64);
  Value* dense = c.transpose(of_rank(c, c.input(3), 2), c.flag("adjoint_b") ? Ints{1, 0} : Ints());
  const int64_t row_axis = c.flag("adjoint_a") ? 1 : 0;
  Value* terms =
      c.op("Mul", {c.unsqueeze(c.input(1), {1}), c.gather(dense, c.gather(indices, c.integer(1 - row_axis), 1))});
  Value* shape = c.concat({list_item(c, c.input(2), row_axis), c.sizes_of(dense, {1})}, 0);
  Value* zeros = c.fill(shape, c.scalar_like(terms, 0));
  return scatter_rows(c, zeros, c.gather(indices, c.integer(row_axis), 1), terms, "add");
}

Outputs sparse_plus_dense(Context& c) {
  Value* shape = c.shape_of(c.input(3));
  Value* offsets = c.op("Mul", {c.cast(c.input(0), DType::Int64), strides_of(c, shape)});
  Value* places = c.reduce("ReduceSum", offsets, {1}, false);
  return reshape_to(c, scatter_rows(c, c.reshape(c.input(3), Ints{-1}), places, c.input(1), "add"), shape);
}

Outputs unravel(Context& c) {
  Value* places = c.unsqueeze(c.cast(c.input(0), DType::Int64), {-1});
  Value* coordinates = coordinates_of(c, places, c.cast(c.input(1), DType::Int64));
  return c.cast(c.transpose(coordinates, places->rank() == 2 ? Ints{1, 0} : Ints()), c.input(0)->dtype());
}

}  // namespace

Family structure_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"CTCGreedyDecoder", decode_greedily},
      {"DenseToDenseSetOperation", combine_sets},
      {"RaggedGather", gather_ragged},
      {"SparseTensorDenseAdd", sparse_plus_dense},
      {"SparseTensorDenseMatMul", sparse_times_dense},
      {"UnravelIndex", unravel},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
