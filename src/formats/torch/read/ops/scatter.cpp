// Writing at places that a tensor holds.
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Result index_put(Call& c) {
  Value* x = c.self();
  Value* values = c.operand("values", x->dtype());
  const bool accumulates = c.flag("accumulate");
  const Data& given = c.arg("indices").items();
  if (!accumulates && given.size() == 1 && given[0].is(Kind::Tensor) && c.tensor(given[0])->dtype() == DType::Bool &&
      product(values->shape()) == 1) {
    Value* mask = align_leading(c, c.tensor(given[0]), x);
    return select(c, mask, as_scalar(c, values), x);
  }
  const Indexing indexing = read_indexing(c);
  require(!indexing.axes.empty(), "it has no indices");
  const Ints order = indexing.order(x->rank());
  const int64_t indexed = std::ssize(indexing.axes);
  Value* data = c.transpose(x, order);
  Value* places = flat_places(c, data, indexing.indices);

  // The values broadcast to the shape that reading would give.
  const int64_t rank = places->rank() + x->rank() - indexed;
  values = with_rank(c, c.squeeze(values, axis_range(0, std::max<int64_t>(values->rank() - rank, 0))), rank);
  if (indexing.is_adjacent()) {
    Ints moved = axis_range(0, rank);
    std::rotate(moved.begin(), moved.begin() + indexing.axes[0], moved.begin() + indexing.axes[0] + places->rank());
    values = c.transpose(values, moved);
  }
  values =
      c.op("Expand", {values, c.concat({c.shape_of(places), c.sizes_of(data, axis_range(indexed, x->rank()))}, 0)});
  const Values flat{merge_axes(c, data, 0, indexed), flattened(c, places), merge_axes(c, values, 0, places->rank())};
  Value* rows = scatter_along(c, flat[0], 0, flat[1], flat[2], accumulates ? "add" : "none");
  return c.transpose(reshape_to(c, rows, c.shape_of(data)), inverse_permutation(order));
}

using Scatter = std::function<Value*(Value* data, Value* updates, std::string_view reduction)>;

/// Scatters with the `reduce` and `include_self` arguments.
Value* scatter_reducing(Call& c, Value* x, Value* updates, const Scatter& scatter) {
  const std::string how = c.has("reduce") ? c.text_arg("reduce") : c.name().ends_with("_add") ? "add" : "none";
  static const std::map<std::string, std::string_view> reductions = {
      {"none", "none"},    {"add", "add"},  {"sum", "add"},  {"mean", "add"},
      {"multiply", "mul"}, {"prod", "mul"}, {"amax", "max"}, {"amin", "min"}};
  require(reductions.contains(how), "the reduction '{}' is not supported", how);
  const std::string_view reduction = reductions.at(how);
  const DType dtype = x->dtype();
  if (reduction != "none") {
    x = widened(c, x);
    updates = widened(c, updates);
  }
  const auto constant_like = [&](Value* like, double number) {
    return c.fill(c.shape_of(like), c.scalar_like(x, number));
  };
  const bool includes_self = !c.has("include_self") || c.flag("include_self");
  // For an extreme, any one of the updates is a neutral start.
  if (!includes_self)
    x = scatter(x,
                reduction == "add" || reduction == "mul" ? constant_like(updates, reduction == "mul" ? 1 : 0) : updates,
                "none");
  Value* y = scatter(x, updates, reduction);
  if (how != "mean") return c.cast(y, dtype);
  Value* counts = scatter(constant_like(x, includes_self ? 1 : 0), constant_like(updates, 1), "add");
  counts = c.op("Max", {counts, c.scalar_like(x, 1)});
  return c.cast(is_float(dtype) ? c.div(y, counts) : floor_divide(c, y, counts), dtype);
}

Result scatter(Call& c) {
  const int64_t axis = c.axis("dim", c.self());
  Value* places = with_rank(c, c.operand("index", DType::Int64), 1);
  Value* updates = c.operand(c.arg(3), c.self()->dtype());
  if (updates->rank() == 0) {
    updates = c.fill(c.shape_of(places), updates);
  } else if (updates->shape() != places->shape() && product(places->shape()) != 0) {
    updates = c.op("Slice", {updates, c.ints(Ints(places->rank(), 0)), c.shape_of(places)});
  }
  return at_least_vector(c, c.self(), [&](Value* x) {
    return scatter_reducing(c, x, updates, [&](Value* data, Value* source, std::string_view reduction) {
      if (product(places->shape()) == 0) return data;
      Attributes attributes{{"axis", axis}};
      if (reduction != "none") attributes.set({"reduction", std::string(reduction)});
      return c.op("ScatterElements", {data, places, source}, attributes);
    });
  });
}

Result write_rows(Call& c) {
  const int64_t axis = c.axis("dim", c.self());
  Value* places = as_index_list(c, c.tensor("index"));
  return at_least_vector(c, c.self(), [&](Value* x) {
    Value* updates = c.operand(c.arg(3), x->dtype());
    if (c.has("alpha") && c.real_arg("alpha") != 1)
      updates = widened_op(c, "Mul", {updates, c.operand("alpha", x->dtype())});
    updates = c.has("value") ? c.fill(c.shape_of(c.gather(x, places, axis)), updates) : with_rank(c, updates, 1);
    return scatter_reducing(c, x, updates, [&](Value* data, Value* source, std::string_view reduction) {
      return scatter_along(c, data, axis, places, source, reduction);
    });
  });
}

Result masked_scatter(Call& c) {
  const Values pair = broadcast_together(c, {c.self(), c.operand("mask", DType::Bool)});
  Value* places = places_where(c, flattened(c, pair[1]));
  Value* updates = c.op("Slice", {flattened(c, c.tensor("source")), c.ints({0}), c.shape_of(places)});
  Value* flat = c.op("ScatterElements", {flattened(c, pair[0]), places, updates});
  return reshape_to(c, flat, c.shape_of(pair[0]));
}

Result put(Call& c) {
  const Values flat{flattened(c, c.self()), flattened(c, c.tensor("index")), flattened(c, c.tensor("source"))};
  Value* y = scatter_along(c, flat[0], 0, flat[1], flat[2], c.flag("accumulate") ? "add" : "none");
  return reshape_to(c, y, c.shape_of(c.self()));
}

Result fill_diagonal(Call& c) {
  Value* x = c.self();
  require(x->rank() == 2, "only a matrix is supported");
  Value* is_diagonal = c.op("Equal", {positions(c, size_of(c, x, 0), 1), positions(c, size_of(c, x, 1))});
  c.machine.write(c.arg(0), select(c, is_diagonal, c.operand("fill_value", x->dtype()), x));
  return c.arg(0);
}

Result bincount(Call& c) {
  Value* places = c.operand("self", DType::Int64);
  Value* ends = c.concat({c.add(places, c.integer(1)), as_index_list(c, c.index("minlength"))}, 0);
  Value* weights = c.has("weights") ? c.tensor("weights") : c.fill(c.shape_of(places), c.integer(1));
  if (c.has("weights") && weights->dtype() != DType::Float32) weights = c.cast(weights, DType::Float64);
  Value* size = c.reduce("ReduceMax", ends, {0}, true);
  return scatter_rows(c, c.fill(size, c.scalar_like(weights, 0)), places, weights, "add");
}

Result histogram(Call& c) {
  Value* x = flattened(c, floating_self(c));
  const int64_t bins = c.int_arg("bins");
  require(bins > 0 && c.real_arg("min") <= c.real_arg("max"), "its bins are empty");
  Value* low = c.operand("min", x->dtype());
  Value* high = c.operand("max", x->dtype());
  if (c.real_arg("min") == c.real_arg("max")) {
    low = c.reduce("ReduceMin", x, {0}, false);
    high = c.reduce("ReduceMax", x, {0}, false);
    Value* margin = c.cast(c.op("Equal", {low, high}), x->dtype());
    low = c.sub(low, margin);
    high = c.add(high, margin);
  }
  Value* is_inside = c.op("And", {c.op("GreaterOrEqual", {x, low}), c.op("LessOrEqual", {x, high})});
  Value* place = c.div(times(c, c.sub(c.where(is_inside, x, low), low), static_cast<double>(bins)), c.sub(high, low));
  Value* bin = c.op("Min", {c.cast(place, DType::Int64), c.integer(bins - 1)});
  Value* counts = c.fill(c.ints({bins}), c.scalar_like(x, 0));
  return c.cast(scatter_rows(c, counts, bin, c.cast(is_inside, x->dtype()), "add"), c.self()->dtype());
}

}  // namespace

Family scatter_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"index_put _unsafe_index_put _index_put_impl", "self, indices, values, accumulate=False, ~unsafe=False",
       index_put},
      {"scatter scatter_add", "self, dim, index, src, reduce=None", scatter},
      {"scatter", "self, dim, index, value, reduce=None", scatter},
      {"scatter_reduce", "self, dim, index, src, reduce, include_self=True", scatter},
      {"index_add index_copy", "self, dim, index, source, alpha=1", write_rows},
      {"index_fill", "self, dim, index, value", write_rows},
      {"index_reduce", "self, dim, index, source, reduce, include_self=True", write_rows},
      {"masked_scatter", "self, mask, source", masked_scatter},
      {"put", "self, index, source, accumulate=False", put},
      {"fill_diagonal_", "self, fill_value, wrap=False", fill_diagonal},
      {"bincount", "self, weights=None, minlength=0", bincount},
      {"histc", "self, bins=100, min=0, max=0", histogram},
  });
  return kOperators;
}

}  // namespace netgraft::torch
