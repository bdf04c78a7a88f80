#include "builder/solver.hpp"

#include <functional>

#include "builder/control_flow.hpp"
#include "builder/einsum.hpp"
#include "builder/indexing.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

void require_square(const Value* x) {
  require(is_float(x->dtype()) && bit_width(x->dtype()) >= 32, "matrices of type {} are not supported", x->dtype());
  require(x->rank() >= 2 && !x->dim(-1).differs_from(x->dim(-2)), "shape {} holds no square matrices",
          to_string(x->shape()));
}

/// `op` compares the number of the row with that of the column.
Value* compare_places(Builder& b, std::string_view op, Value* matrices) {
  Value* size = size_of(b, matrices, -1);
  return b.op(op, {positions(b, size, 1), positions(b, size)});
}

Value* row_of(Builder& b, Value* x, Value* k) { return b.gather(x, k, x->rank() - 2); }
Value* column_of(Builder& b, Value* x, Value* k) { return b.gather(x, k, x->rank() - 1); }

/// Applies `step` for each k below the number of rows. It gets k as a vector of one, and must keep the shape.
Value* for_each_pivot(Builder& b, Value* x, const std::function<Value*(Builder&, Value* x, Value* k)>& step) {
  const auto advance = [&](Builder& inner, Value* k, const Values& state) {
    return Values{step(inner, state[0], inner.unsqueeze(k, {0}))};
  };
  return iterate(b, size_of(b, x, -2), {x}, {}, advance)[0];
}

/// Gauss-Jordan elimination with partial pivoting.
Value* solved(Builder& b, Value* matrices, Value* sides) {
  const int64_t row_axis = matrices->rank() - 2;
  Value* rows = positions(b, size_of(b, matrices, -2), 1);
  Value* reduced = for_each_pivot(b, b.concat({matrices, sides}, -1), [&](Builder& inner, Value* x, Value* k) {
    Value* sizes = inner.op(
        "Where", {inner.op("Less", {rows, k}), inner.scalar_like(x, -1), inner.op("Abs", {column_of(inner, x, k)})});
    Value* is_pivot = inner.op("Equal", {rows, inner.op("ArgMax", {sizes}, {{"axis", row_axis}})});
    Value* pivot = inner.reduce("ReduceSum", inner.where(is_pivot, x, inner.scalar_like(x, 0)), {row_axis}, true);
    pivot = inner.div(pivot, column_of(inner, pivot, k));
    x = inner.where(is_pivot, row_of(inner, x, k), x);
    return inner.op("Where",
                    {inner.op("Equal", {rows, k}), pivot, inner.sub(x, inner.mul(column_of(inner, x, k), pivot))});
  });
  Value* columns = b.op("Add", {positions(b, size_of(b, sides, -1)), size_of(b, matrices, -1)});
  return column_of(b, reduced, columns);
}

}  // namespace

Value* solve_system(Builder& b, Value* matrices, Value* sides) {
  require_square(matrices);
  require(sides->rank() >= 2, "its right-hand sides {} are no matrices", to_string(sides->shape()));
  const auto in_batch_of = [&](Value* own, Value* other) {
    return b.op("Expand", {own, b.concat({b.sizes_of(other, axis_range(0, other->rank() - 2)), b.ints({1, 1})}, 0)});
  };
  Value* all_matrices = in_batch_of(matrices, sides);
  return solved(b, all_matrices, in_batch_of(sides, matrices));
}

Value* inverse_matrix(Builder& b, Value* matrices) {
  require_square(matrices);
  Value* identity = b.cast(compare_places(b, "Equal", matrices), matrices->dtype());
  return solved(b, matrices, b.op("Expand", {identity, b.shape_of(matrices)}));
}

/// Each step finishes one column in place, and updates those after it.
Value* cholesky_factor(Builder& b, Value* matrices) {
  require_square(matrices);
  Value* columns = positions(b, size_of(b, matrices, -1));
  Value* factors = for_each_pivot(b, matrices, [&](Builder& inner, Value* x, Value* k) {
    Value* column = column_of(inner, x, k);
    column = inner.div(column, inner.op("Sqrt", {row_of(inner, column, k)}));
    Value* rest = inner.sub(x, inner.mul(column, einsum(inner, "...ij->...ji", {column})));
    return inner.op("Where",
                    {inner.op("Less", {columns, k}), x, inner.where(inner.op("Equal", {columns, k}), column, rest)});
  });
  return b.op("Where", {compare_places(b, "Less", matrices), b.scalar_like(factors, 0), factors});
}

}  // namespace netgraft
