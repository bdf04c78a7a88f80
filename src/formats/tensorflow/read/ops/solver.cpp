// Inverses, linear systems and factors. ONNX has none of them, so each is a Loop over the columns of all matrices.
#include <array>
#include <functional>

#include "builder/control_flow.hpp"
#include "builder/einsum.hpp"
#include "builder/indexing.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

Value* matrix_input(const Context& c) {
  Value* x = c.input(0);
  require(is_float(x->dtype()) && bit_width(x->dtype()) >= 32, "matrices of type {} are not supported", x->dtype());
  require(x->rank() >= 2 && !x->dim(-1).differs_from(x->dim(-2)), "shape {} holds no square matrices",
          to_string(x->shape()));
  return x;
}

Value* maybe_adjoint(Context& c, Value* x) { return c.flag("adjoint") ? einsum(c, "...ij->...ji", {x}) : x; }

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

/// Gauss-Jordan elimination with partial pivoting. A singular matrix gives NaN or infinity.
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

Outputs inverse(Context& c) {
  Value* x = maybe_adjoint(c, matrix_input(c));
  return solved(c, x, c.op("Expand", {c.cast(compare_places(c, "Equal", x), x->dtype()), c.shape_of(x)}));
}

Outputs solve(Context& c) { return solved(c, maybe_adjoint(c, matrix_input(c)), c.input(1)); }

/// The other triangle is not read, and the batch axes broadcast.
Outputs solve_triangular(Context& c) {
  Value* x = matrix_input(c);
  x = c.op("Where", {compare_places(c, c.flag("lower", true) ? "Less" : "Greater", x), c.scalar_like(x, 0), x});
  const auto in_batch_of = [&](Value* own, Value* other) {
    return c.op("Expand", {own, c.concat({c.sizes_of(other, axis_range(0, other->rank() - 2)), c.ints({1, 1})}, 0)});
  };
  Value* matrices = in_batch_of(maybe_adjoint(c, x), c.input(1));
  return solved(c, matrices, in_batch_of(c.input(1), x));
}

/// Each step finishes one column in place, and updates those after it. Only the lower triangle is read.
Outputs cholesky(Context& c) {
  Value* matrices = matrix_input(c);
  Value* columns = positions(c, size_of(c, matrices, -1));
  Value* factors = for_each_pivot(c, matrices, [&](Builder& b, Value* x, Value* k) {
    Value* column = column_of(b, x, k);
    column = b.div(column, b.op("Sqrt", {row_of(b, column, k)}));
    Value* rest = b.sub(x, b.mul(column, einsum(b, "...ij->...ji", {column})));
    return b.op("Where", {b.op("Less", {columns, k}), x, b.where(b.op("Equal", {columns, k}), column, rest)});
  });
  return c.op("Where", {compare_places(c, "Less", matrices), c.scalar_like(factors, 0), factors});
}

}  // namespace

Family solver_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Cholesky", cholesky},
      {"MatrixInverse", inverse},
      {"MatrixSolve", solve},
      {"MatrixTriangularSolve", solve_triangular},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
