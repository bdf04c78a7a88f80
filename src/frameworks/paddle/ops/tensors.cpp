#include "frameworks/paddle/ops/tensors.hpp"

#include <set>

#include "lowering/arithmetic.hpp"
#include "lowering/indexing.hpp"
#include "support/error.hpp"

namespace netgraft::paddle {

Ints all_axes(const Value* x) { return axis_range(0, x->rank()); }

Ints distinct_axes(const Ints& axes, const Value* x) {
  std::set<int64_t> distinct;
  for (const int64_t axis : axes) distinct.insert(normalize_axis(axis, x->rank()));
  return {distinct.begin(), distinct.end()};
}

int64_t length_of_list(const Value* list, std::string_view what) {
  require(list->dim(0).is_constant(), "the number of its {} must be known when converting; fix it with --input-shapes",
          what);
  return list->dim(0).value();
}

Value* as_scalar(Builder& b, Value* x) { return x->has_rank() && x->rank() == 0 ? x : b.reshape(x, Ints()); }

Value* flattened(Builder& b, Value* x) { return x->has_rank() && x->rank() == 1 ? x : b.reshape(x, Ints{-1}); }

Value* widened(Builder& b, Value* x) { return b.cast(x, widely_supported(x->dtype())); }

Value* times(Builder& b, Value* x, double factor) { return factor == 1 ? x : b.mul(x, b.scalar_like(x, factor)); }

Value* sum_of(Builder& b, const Values& terms) {
  Value* total = terms.at(0);
  for (size_t i = 1; i < terms.size(); ++i) total = b.add(total, terms[i]);
  return total;
}

Value* stacked_last(Builder& b, Values parts) {
  for (Value*& part : parts) part = b.unsqueeze(part, {-1});
  return b.concat(parts, -1);
}

Values grid_of(Builder& b, const Values& vectors) {
  if (vectors.size() == 1) return vectors;
  Values sizes;
  for (Value* vector : vectors) sizes.push_back(b.shape_of(vector));
  Value* shape = b.concat(sizes, 0);
  Values grid;
  for (Value* vector : vectors) {
    grid.push_back(b.op("Expand", {b.unsqueeze(vector, axis_range(1, std::ssize(vectors) - std::ssize(grid))), shape}));
  }
  return grid;
}

}  // namespace netgraft::paddle
