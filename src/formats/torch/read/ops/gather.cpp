// Reading a tensor at places that another one holds.
#include "builder/statistics.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Values coordinates_of(Builder& b, Value* mask) {
  Value* all = b.op("NonZero", {with_rank(b, b.cast(mask, DType::Bool), 1)});
  Values rows;
  for (int64_t axis = 0; axis < std::max<int64_t>(mask->rank(), 1); ++axis)
    rows.push_back(b.gather(all, b.integer(axis)));
  return rows;
}

/// The indices' shape takes the place of the indexed axes if those are adjacent, and otherwise comes first.
Result index(Call& c) {
  c.layout = Layout::Unknown;
  Value* x = c.self();
  const Indexing indexing = read_indexing(c);
  if (indexing.axes.empty()) return x;
  if (indexing.axes.size() == 1) return c.gather(x, indexing.indices[0], indexing.axes[0]);
  Value* places = indexing.stacked(c);
  Value* y = c.op("GatherND", {c.transpose(x, indexing.order(x->rank())), places});
  if (!indexing.is_adjacent()) return y;
  Ints order = all_axes(y);
  std::rotate(order.begin(), order.begin() + places->rank() - 1, order.begin() + places->rank() - 1 + indexing.axes[0]);
  return c.transpose(y, order);
}

Result index_select(Call& c) {
  const int64_t axis = c.axis("dim", c.self());
  return at_least_vector(c, c.self(), [&](Value* x) { return c.gather(x, as_index_list(c, c.tensor("index")), axis); });
}

Result gather(Call& c) {
  const int64_t axis = c.axis("dim", c.self());
  Value* places = c.operand("index", DType::Int64);
  if (product(places->shape()) == 0) return c.fill(c.shape_of(places), c.scalar_like(c.self(), 0));
  return at_least_vector(c, places, [&](Value* index) {
    return c.op("GatherElements", {with_rank(c, c.self(), 1), index}, {{"axis", axis}});
  });
}

Result take(Call& c) { return c.gather(flattened(c, c.self()), c.operand("index", DType::Int64)); }

Result take_along(Call& c) {
  Value* x = c.self();
  Value* places = c.operand("indices", DType::Int64);
  if (!c.has("dim")) return c.op("Gather", {flattened(c, x), flattened(c, places)});
  return gather_broadcasting(c, x, places, c.axis("dim", x));
}

Result masked_select(Call& c) {
  const Values pair = broadcast_together(c, {c.self(), c.operand("mask", DType::Bool)});
  return c.op("Gather", {flattened(c, pair[0]), places_where(c, flattened(c, pair[1]))});
}

Result nonzero(Call& c) {
  Value* x = c.self();
  Value* places = c.transpose(c.op("NonZero", {with_rank(c, c.cast(x, DType::Bool), 1)}), {1, 0});
  return x->rank() > 0 ? places : c.slice(places, 1, 0, 0);
}

Result nonzero_coordinates(Call& c) { return coordinates_of(c, c.self()); }
Result embedding(Call& c) {
  return c.op("Gather",
              {c.tensor("weight"), c.tensor("indices")->dtype() == DType::Int32 ? c.tensor("indices")
                                                                                : c.operand("indices", DType::Int64)});
}

Result embedding_bag(Call& c) {
  Value* indices = c.operand("indices", DType::Int64);
  Value* offsets = c.operand("offsets", DType::Int64);
  require(indices->rank() == 1, "its indices should be a vector");
  Value* rows = c.gather(c.tensor("weight"), indices);
  if (c.has("per_sample_weights")) rows = c.mul(rows, c.unsqueeze(c.tensor("per_sample_weights"), {1}));
  if (c.flag("include_last_offset")) offsets = c.slice(offsets, 0, 0, -1);
  Value* bags = c.sub(search_sorted(c, offsets, positions(c, size_of(c, indices, 0)), true), c.integer(1));
  // The public operator counts a negative index from the end, and the inner ones take -1 for none.
  if (c.has("padding_idx") && (c.int_arg("padding_idx") >= 0 || c.name() == "embedding_bag")) {
    Value* padding = c.op("Mod", {c.index("padding_idx"), size_of(c, c.tensor("weight"), 0)});
    Value* kept = places_where(c, c.op("Not", {c.op("Equal", {indices, padding})}));
    rows = c.gather(rows, kept);
    bags = c.gather(bags, kept);
  }
  constexpr int64_t kMean = 1;
  constexpr int64_t kMax = 2;
  const int64_t mode = c.int_arg("mode");
  Value* zero = c.scalar_like(rows, 0);
  Value* shape = c.concat({c.shape_of(offsets), c.sizes_of(rows, {1})}, 0);
  Value* y = scatter_rows(c, c.fill(shape, mode == kMax ? c.scalar_like(rows, -kInfinity) : zero), bags, rows,
                          mode == kMax ? "max" : "add");
  if (mode == kMean || mode == kMax) {
    Value* ones = c.fill(c.shape_of(bags), c.scalar_like(rows, 1));
    Value* counts = c.unsqueeze(scatter_rows(c, c.fill(c.shape_of(offsets), zero), bags, ones, "add"), {1});
    y = c.op("Where", {compare(c, "Equal", counts, 0), zero, mode == kMean ? c.div(y, counts) : y});
  }
  return {y, nullptr, nullptr, nullptr};
}

Result one_hot(Call& c) {
  Value* x = c.self();
  const bool counts_itself = c.arg("num_classes") == Datum::of(int64_t{-1});
  Value* depth =
      counts_itself ? c.add(c.reduce("ReduceMax", x, all_axes(x), false), c.integer(1)) : c.index("num_classes");
  return c.cast(one_hot_mask(c, x, depth, -1), DType::Int64);
}

}  // namespace

Ints Indexing::order(int64_t rank) const {
  Ints result = axes;
  std::ranges::copy_if(axis_range(0, rank), std::back_inserter(result),
                       [&](int64_t axis) { return !std::ranges::contains(axes, axis); });
  return result;
}

Indexing read_indexing(Call& c) {
  Indexing indexing;
  int64_t axis = 0;
  for (const Datum& item : c.arg("indices").items()) {
    if (item.is(Kind::None)) {
      ++axis;
      continue;
    }
    Value* index = c.tensor(item);
    const bool is_mask = index->dtype() == DType::Bool || index->dtype() == DType::UInt8;
    require(!is_mask || index->rank() > 0, "a mask of rank 0 is not supported");
    for (Value* places : is_mask ? coordinates_of(c, index) : Values{c.cast(index, DType::Int64)}) {
      indexing.axes.push_back(axis++);
      indexing.indices.push_back(places);
    }
  }
  require(axis <= c.self()->rank(), "it has too many indices for shape {}", to_string(c.self()->shape()));
  return indexing;
}

Family gather_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"index _unsafe_index", "self, indices", index, Role::Moves},
      {"index_select", "self, dim, index", index_select, Role::Moves},
      {"gather", "self, dim, index, ~sparse_grad=False", gather, Role::Moves},
      {"take", "self, index", take, Role::Moves},
      {"take_along_dim", "self, indices, dim=None", take_along, Role::Moves},
      {"masked_select", "self, mask", masked_select, Role::Moves},
      {"nonzero argwhere", "self", nonzero},
      {"nonzero_numpy", "self", nonzero_coordinates},
      {"where", "condition", nonzero_coordinates},
      {"embedding", "weight, indices, ~padding_idx=-1, ~scale_grad_by_freq=False, ~sparse=False", embedding,
       Role::Moves},
      {"embedding_bag _embedding_bag _embedding_bag_forward_only",
       "weight, indices, offsets, ~scale_grad_by_freq=False, mode=0, ~sparse=False, per_sample_weights=None, "
       "include_last_offset=False, padding_idx=None",
       embedding_bag},
      {"one_hot", "self, num_classes=-1", one_hot},
  });
  return kOperators;
}

}  // namespace netgraft::torch
