#include "builder/matrices.hpp"

#include <algorithm>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "platform/error.hpp"

namespace netgraft {

Value* diagonal(Builder& b, Value* x, int64_t offset, int64_t row_axis, int64_t column_axis) {
  x = with_axes_last(b, x, {row_axis, column_axis});
  const int64_t axis = x->rank() - 2;
  x = offset == 0 ? x : b.slice(x, offset > 0 ? axis + 1 : axis, std::abs(offset));
  Value* width = size_of(b, x, axis + 1);
  Value* steps = positions(b, b.op("Min", {size_of(b, x, axis), width}));
  Value* places = b.mul(steps, b.add(width, b.integer(1)));
  return b.gather(merge_axes(b, x, axis, axis + 2), places, axis);
}

Value* embed_diagonal(Builder& b, Value* x, int64_t offset, int64_t row_axis, int64_t column_axis, double filler) {
  const int64_t rank = x->rank() + 1;
  Value* length = size_of(b, x, -1);
  Value* is_diagonal = b.op("Equal", {positions(b, length, 1), positions(b, length)});
  Value* background = b.scalar_like(x, filler);
  Value* matrix = select(b, is_diagonal, b.unsqueeze(x, {-1}), background);
  if (offset != 0) {
    Ints pads(2 * rank, 0);
    pads[offset > 0 ? rank - 1 : rank - 2] = pads[offset > 0 ? (2 * rank) - 2 : (2 * rank) - 1] = std::abs(offset);
    matrix = b.cast(b.pad(widened(b, matrix), pads, "constant", widened(b, background)), x->dtype());
  }
  const Ints targets = normalize_axes({row_axis, column_axis}, rank);
  require(targets[0] != targets[1], "it names an axis twice");
  Ints order = axis_range(0, rank);
  std::erase_if(order, [&](int64_t axis) { return std::ranges::contains(targets, axis); });
  order.insert(order.end(), targets.begin(), targets.end());
  return b.transpose(matrix, inverse_permutation(order));
}

int64_t first_axis_of_three(const Value* x) {
  const auto found = std::ranges::find_if(x->shape(), [](Dim size) { return !size.differs_from(3); });
  require(found != x->shape().end() && *found == 3,
          "it takes the first axis of size 3, which shape {} doesn't decide; fix it with --input-shapes",
          to_string(x->shape()));
  return found - x->shape().begin();
}

Value* cross_product(Builder& b, Value* x, Value* y, int64_t axis) {
  axis = normalize_axis(axis, x->rank()) - x->rank();
  const auto products = [&](Value* first, Value* second) {
    return b.op("Mul", {b.gather(first, b.ints({1, 2, 0}), axis), b.gather(second, b.ints({2, 0, 1}), axis)});
  };
  return b.op("Sub", {products(x, y), products(y, x)});
}

Value* kronecker_product(Builder& b, Value* x, Value* y) {
  const int64_t rank = std::max(x->rank(), y->rank());
  x = with_rank(b, x, rank);
  y = with_rank(b, y, rank);
  Ints even;
  Ints odd;
  for (int64_t axis = 0; axis < rank; ++axis) {
    even.push_back(2 * axis);
    odd.push_back((2 * axis) + 1);
  }
  Value* products = widened_op(b, "Mul", {b.unsqueeze(x, odd), b.unsqueeze(y, even)});
  return rank == 0 ? products : reshape_to(b, products, b.op("Mul", {b.shape_of(x), b.shape_of(y)}));
}

Value* bilinear_form(Builder& b, Value* x, Value* y, Value* weights) {
  Value* rows = b.op("MatMul", {b.unsqueeze(x, {-3, -2}), weights});
  return b.reduce("ReduceSum", b.mul(rows, b.unsqueeze(y, {-3, -2})), {-2, -1}, false);
}

}  // namespace netgraft
