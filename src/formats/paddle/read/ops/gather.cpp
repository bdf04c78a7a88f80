#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

Value* indices_at(Context& c, size_t index) { return c.cast(c.input(index), DType::Int64); }

/// A column of indices counts as a vector.
Value* without_column(Builder& b, Value* indices) { return indices->rank() == 2 ? b.squeeze(indices, {1}) : indices; }

Outputs gather(Context& c) {
  c.ignore("overwrite");  // For the gradient.
  Value* x = c.input(0);
  const int64_t axis = normalize_axis(known_int(c, 2, "axis", 0), x->rank());
  return c.gather(x, without_column(c, c.input(1)), axis);
}

Outputs index_select(Context& c) {
  Value* x = c.input(0);
  const int64_t axis = normalize_axis(c.int_attr(either_name(c, "axis", "dim"), 0), x->rank());
  return c.gather(x, flattened(c, c.input(1)), axis);
}

Outputs gather_nd(Context& c) { return c.op("GatherND", {c.input(0), indices_at(c, 1)}); }
Outputs index_sample(Context& c) { return c.op("GatherElements", {c.input(0), c.input(1)}, {{"axis", 1}}); }

int64_t element_axis(Context& c) {
  return normalize_axis(c.int_attr(either_name(c, "axis", "Axis")), c.input(0)->rank());
}

Outputs take_along_axis(Context& c) {
  return c.op("GatherElements", {c.input(0), c.input(1)}, {{"axis", element_axis(c)}});
}

Value* look_up(Context& c, Value* ids) {
  // How a table is trained, and shared among servers meanwhile.
  for (const char* name :
       {"entry", "entry_config", "epmap", "grad_inplace", "height_sections", "is_distributed", "is_sparse",
        "remote_prefetch", "slot", "sparse", "table_class", "table_names", "trainer_id"}) {
    c.ignore(name);
  }
  Value* rows = c.gather(c.input(1), ids);
  const int64_t padding = c.int_attr("padding_idx", -1);
  if (padding == -1) return rows;
  Value* is_padding = c.unsqueeze(compare(c, "Equal", ids, static_cast<double>(padding)), {-1});
  return c.where(is_padding, c.scalar_like(rows, 0), rows);
}

Outputs embedding(Context& c) { return look_up(c, c.input(0)); }
Outputs embedding_of_column(Context& c) { return look_up(c, c.squeeze(c.input(0), {-1})); }

Value* nonzero_places(Builder& b, Value* x) { return b.op("NonZero", {b.cast(x, DType::Bool)}); }

Outputs nonzero(Context& c) { return c.transpose(nonzero_places(c, c.input(0)), {1, 0}); }

Outputs masked_select(Context& c) {
  const Values pair = broadcast_together(c, {c.input(0), c.input(1)});
  return c.op("Compress", {flattened(c, pair[0]), flattened(c, pair[1])}, {{"axis", 0}});
}

/// Without `overwrite`, the rows that are named start from zero and add up their updates.
Outputs scatter(Context& c) {
  Value* x = c.input(0);
  Value* rows = flattened(c, indices_at(c, 1));
  Value* updates = c.input(2)->rank() < x->rank() ? c.unsqueeze(c.input(2), {0}) : c.input(2);
  // Paddle lets there be more updates than indices.
  if (updates->dim(0) != rows->dim(0)) updates = c.op("Slice", {updates, c.ints({0}), c.shape_of(rows), c.ints({0})});
  if (c.flag("overwrite", true)) return scatter_rows(c, x, rows, updates, "none");
  Value* zeros = c.fill(c.shape_of(updates), c.scalar_like(x, 0));
  return scatter_rows(c, scatter_rows(c, x, rows, zeros, "none"), rows, updates, "add");
}

Outputs scatter_nd_add(Context& c) { return scatter_nd(c, c.input(0), c.input(1), c.input(2), "add"); }

Outputs index_add(Context& c) {
  const int64_t axis = normalize_axis(c.int_attr("axis", 0), c.input(0)->rank());
  return scatter_along(c, c.input(0), axis, indices_at(c, 1), c.input(2), "add");
}

Outputs put_along_axis(Context& c) {
  Value* x = c.input(0);
  Value* indices = c.input(1);
  Value* updates = c.input(2);
  if (updates->type.shape != indices->type.shape) {
    updates = c.op("Slice", {updates, c.ints(Ints(x->rank(), 0)), c.shape_of(indices)});
  }
  Attributes attributes{{"axis", element_axis(c)}};
  const std::string reduction =
      c.choice_attr(either_name(c, "reduce", "Reduce"), {"assign", "add", "mul", "multiply", "amax", "amin", "mean"});
  const bool includes_self = c.flag(either_name(c, "include_self", "Include_self"), true);
  if (reduction == "assign") return c.op("ScatterElements", {x, indices, updates}, attributes);
  const bool is_extreme = reduction.starts_with("am");
  if (!includes_self) {
    // Any of its updates is a neutral start for a maximum or minimum.
    Value* neutral =
        is_extreme ? updates : c.fill(c.shape_of(updates), c.scalar_like(x, reduction.starts_with("mul") ? 1 : 0));
    x = c.op("ScatterElements", {x, indices, neutral}, attributes);
  }
  if (reduction == "mean") {
    require(is_float(x->dtype()), "a mean of {} is not supported", x->dtype());
    attributes.set({"reduction", "add"});
    Value* one = c.scalar_like(x, 1);
    Value* own = c.fill(c.shape_of(x), c.scalar_like(x, includes_self ? 1 : 0));
    Value* counts = c.op("ScatterElements", {own, indices, c.fill(c.shape_of(indices), one)}, attributes);
    return c.div(c.op("ScatterElements", {x, indices, updates}, attributes), c.op("Max", {counts, one}));
  }
  attributes.set({"reduction", reduction.substr(is_extreme ? 1 : 0, 3)});
  return c.op("ScatterElements", {x, indices, updates}, attributes);
}

/// x[i, j, ...] = value. A bool tensor stands for the coordinates of its true elements.
Outputs index_put(Context& c) {
  Value* x = c.input(0);
  Values coordinates;
  for (Value* index : required_list(c, 1)) {
    if (index->dtype() != DType::Bool) {
      coordinates.push_back(c.cast(index, DType::Int64));
      continue;
    }
    require(index->rank() > 0, "a mask of rank 0 is not supported");
    Value* places = nonzero_places(c, index);
    for (const int64_t axis : all_axes(index)) coordinates.push_back(c.gather(places, c.integer(axis)));
  }
  require(std::ssize(coordinates) <= x->rank(), "it has {} indices for rank {}", coordinates.size(), x->rank());
  coordinates = broadcast_together(c, coordinates);
  Value* common = c.shape_of(coordinates.at(0));
  Value* shape = c.concat({common, c.sizes_of(x, axis_range(std::ssize(coordinates), x->rank()))}, 0);
  Value* updates = reshape_to(c, c.op("Expand", {c.cast(c.input(2), x->dtype()), shape}), shape);
  return scatter_nd(c, x, stacked_last(c, coordinates), updates, c.flag("accumulate") ? "add" : "none");
}

/// The results are the values, where each first occurs, which of them each element is, and how often each occurs.
Outputs unique(Context& c) {
  for (const char* name : {"return_index", "return_inverse", "return_counts"}) c.ignore(name);  // All are there.
  Value* x = c.input(0);
  Attributes attributes{{"sorted", c.flag("is_sorted") || is_pir(c)}};
  const Ints axis = c.ints_attr("axis", {});
  if (!axis.empty()) attributes.set({"axis", normalize_axis(axis[0], x->rank())});
  Values results = c.op_n("Unique", {is_float(x->dtype()) ? x : c.cast(x, DType::Int64)}, 4, attributes);
  const DType index_type = type_attr(c, "dtype", DType::Int64);
  for (size_t i = 0; i < results.size(); ++i) results[i] = c.cast(results[i], i == 0 ? x->dtype() : index_type);
  return results;
}

/// Row i comes from the tensor that ids[i] names.
Outputs multiplex(Context& c) {
  Values options = required_list(c, 0);
  for (Value*& option : options) option = c.unsqueeze(option, {1});
  Value* stacked = c.concat(options, 1);
  return gather_batched(c, stacked, flattened(c, c.input(1)), 1, 1);
}

}  // namespace

Family gather_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"embedding", "lookup_table_v2", embedding, "Ids W"},
      {"", "lookup_table", embedding_of_column, "Ids W"},
      {"gather", "gather", gather, "X Index Axis"},
      {"gather_nd", "gather_nd", gather_nd, "X Index"},
      {"index_add", "index_add", index_add, "X Index AddValue"},
      {"index_put", "index_put", index_put, "x indices value", "out"},
      {"index_sample", "index_sample", index_sample, "X Index"},
      {"index_select", "index_select", index_select, "X Index"},
      {"masked_select", "masked_select", masked_select, "X Mask", "Y"},
      {"multiplex", "multiplex", multiplex, "X Ids"},
      {"nonzero", "where_index", nonzero, "Condition"},
      {"put_along_axis", "put_along_axis", put_along_axis, "Input Index Value", "Result"},
      {"scatter", "scatter", scatter, "X Ids Updates"},
      {"scatter_nd_add", "scatter_nd_add", scatter_nd_add, "X Index Updates"},
      {"take_along_axis", "take_along_axis", take_along_axis, "Input Index", "Result"},
      {"unique", "unique", unique, "X", "Out Indices Index Counts"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
