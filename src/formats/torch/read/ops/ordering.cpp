// Sorting, ranking and searching. Of equal elements, the first comes first.
#include "builder/statistics.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Result top(Call& c) {
  const Values found = extremes(c, c.self(), c.sizes("k"), c.axis("dim", c.self()), c.flag("largest"));
  return {found[0], found[1]};
}

Result sort(Call& c) {
  Value* x = c.self();
  const int64_t axis = c.has("dim") ? c.axis("dim", x) : 0;
  const Values found = extremes(c, x, x->rank() > 0 ? c.sizes_of(x, {axis}) : nullptr, axis, c.flag("descending"));
  if (c.name() == "sort") return {found[0], found[1]};
  return found[c.name() == "argsort" ? 1 : 0];
}

Result kth_value(Call& c) {
  const Values found = kth_smallest(c, c.self(), c.index("k"), c.axis("dim", c.self()), c.flag("keepdim"));
  return {found[0], found[1]};
}

/// Of two in the middle, the lower.
Result median(Call& c) {
  Value* x = c.has("dim") ? c.self() : flattened(c, c.self());
  const int64_t axis = c.has("dim") ? c.axis("dim", x) : 0;
  Value* size = x->rank() > 0 ? size_of(c, x, axis) : c.integer(1);
  Value* middle = c.add(size, c.integer(1));
  const Values found = kth_smallest(c, x, c.div(middle, c.integer(2)), axis, c.flag("keepdim"));
  return c.has("dim") ? Result{found[0], found[1]} : found[0];
}

Result search(Call& c) {
  const Datum& edges = c.arg(c.has("boundaries") ? "boundaries" : "sorted_sequence");
  const DType dtype = c.promoted({edges, c.arg("self")});
  Value* sorted = c.operand(edges, dtype);
  if (c.has("sorter")) sorted = c.op("GatherElements", {sorted, c.tensor("sorter")}, {{"axis", -1}});
  const bool is_right = c.flag("right") || (c.has("side") && c.text_arg("side") == "right");
  return c.cast(search_sorted(c, sorted, c.operand("self", dtype), is_right),
                c.flag("out_int32") ? DType::Int32 : DType::Int64);
}

Result is_in(Call& c) {
  const DType dtype = widely_supported(c.promoted({c.arg(0), c.arg(1)}));
  Value* matches =
      c.op("Equal", {c.unsqueeze(c.operand(c.arg(0), dtype), {-1}), flattened(c, c.operand(c.arg(1), dtype))});
  Value* found = any_true(c, matches, {-1}, false);
  return c.flag("invert") ? c.op("Not", {found}) : found;
}

/// On the CPU PyTorch sorts, whatever it is told.
Result unique(Call& c) {
  Value* x = c.self();
  Value* comparable = c.cast(c.has("dim") ? x : flattened(c, x), is_float(x->dtype()) ? x->dtype() : DType::Int64);
  const Values found =
      c.op_n("Unique", {comparable}, 4, c.has("dim") ? Attributes{{"axis", c.axis("dim", x)}} : Attributes());
  Value* inverse = c.has("dim") ? found[2] : reshape_to(c, found[2], c.shape_of(x));
  const auto if_asked = [&](std::string_view flag, Value* value) {
    return c.flag(flag) || c.has("dim") ? value : c.ints({});
  };
  if (c.name() == "_unique") return {c.cast(found[0], x->dtype()), if_asked("return_inverse", inverse)};
  return {c.cast(found[0], x->dtype()), if_asked("return_inverse", inverse), if_asked("return_counts", found[3])};
}

Result unique_consecutive(Call& c) {
  const bool has_axis = c.has("dim") && c.self()->rank() > 1;
  Value* x = has_axis ? c.self() : flattened(c, c.self());
  const int64_t axis = has_axis ? c.axis("dim", x) : 0;
  Ints others = all_axes(x);
  std::erase(others, axis);
  Value* places = positions(c, size_of(c, x, axis));
  Value* before = c.gather(x, c.sub(places, c.integer(1)), axis);
  Value* differs = any_true(c, c.op("Not", {c.op("Equal", {widened(c, x), widened(c, before)})}), others, false);
  Value* is_new = c.op("Or", {compare(c, "Equal", places, 0), differs});
  Value* starts = places_where(c, is_new);
  Value* runs = c.op("Sub", {c.op("CumSum", {c.cast(is_new, DType::Int64), c.integer(0)}), c.integer(1)});
  Value* counts = c.sub(c.slice(c.concat({starts, c.shape_of(places)}, 0), 0, 1), starts);
  if (!has_axis) runs = reshape_to(c, runs, c.shape_of(c.self()));
  return {c.gather(x, starts, axis), c.flag("return_inverse") || has_axis ? runs : c.ints({}),
          c.flag("return_counts") || has_axis ? counts : c.ints({})};
}

}  // namespace

Family ordering_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"topk", "self, k, dim=-1, largest=True, ~sorted=True", top},
      {"sort argsort", "self, dim=-1, descending=False, ~stable=None", sort},
      {"msort", "self", sort},
      {"kthvalue", "self, k, dim=-1, keepdim=False", kth_value},
      {"median", "self, dim=None, keepdim=False", median},
      {"bucketize", "self:X, boundaries, out_int32=False, right=False", search},
      {"searchsorted", "sorted_sequence, self:X, out_int32=False, right=False, side=None, sorter=None", search},
      {"isin", "elements, test_elements, ~assume_unique=False, invert=False", is_in},
      {"isin", "elements, test_element, ~assume_unique=False, invert=False", is_in},
      {"isin", "element, test_elements, ~assume_unique=False, invert=False", is_in},
      {"_unique _unique2", "self, ~sorted=True, return_inverse=False, return_counts=False", unique},
      {"unique_dim", "self, dim, ~sorted=True, return_inverse=False, return_counts=False", unique},
      {"unique_consecutive", "self, return_inverse=False, return_counts=False, dim=None", unique_consecutive},
  });
  return kOperators;
}

}  // namespace netgraft::torch
