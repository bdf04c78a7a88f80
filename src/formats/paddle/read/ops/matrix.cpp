#include "builder/einsum.hpp"
#include "builder/indexing.hpp"
#include "builder/matrices.hpp"
#include "builder/solver.hpp"
#include "formats/paddle/read/ops/families.hpp"

namespace netgraft::paddle {
namespace {

/// A vector stays as it is.
Value* transposed_if(Builder& b, bool wanted, Value* x) { return wanted && x->rank() >= 2 ? swapped(b, x, -2, -1) : x; }

Outputs matmul(Context& c) {
  Value* x = transposed_if(c, c.flag(either_name(c, "transpose_x", "trans_x")), c.input(0));
  return c.op("MatMul", {x, transposed_if(c, c.flag(either_name(c, "transpose_y", "trans_y")), c.input(1))});
}

Outputs scaled_matmul(Context& c) {
  const int64_t heads = c.int_attr("head_number", 1);
  require(heads == 1, "head_number {} is not supported, only 1", heads);
  Value* x = transposed_if(c, c.flag("transpose_X"), c.input(0));
  Value* product = c.op("MatMul", {x, transposed_if(c, c.flag("transpose_Y"), c.input(1))});
  return times(c, product, c.real_attr("alpha", 1));
}

Value* with_last_axis_from(Builder& b, Value* x, int64_t axis) {
  return merge_axes(b, x, normalize_axis(axis, x->rank()), x->rank());
}

/// Each operand is flattened to a matrix, and the result gets their outer axes back.
Outputs flattened_product(Context& c) {
  Value* x = with_last_axis_from(c, c.input(0), c.int_attr("x_num_col_dims", 1));
  Value* y = c.input(1);
  const int64_t split = normalize_axis(c.int_attr("y_num_col_dims", 1), y->rank());
  Value* product = c.op("MatMul", {x, merge_axes(c, with_last_axis_from(c, y, split), 0, split)});
  if (split == y->rank() - 1) return product;
  const Values sizes{c.sizes_of(x, axis_range(0, x->rank() - 1)), c.sizes_of(y, axis_range(split, y->rank()))};
  return reshape_to(c, product, c.concat(sizes, 0));
}

Outputs fully_connected(Context& c) {
  require(!c.flag("padding_weights"), "padded weights are not supported");
  Value* y = c.op("MatMul", {with_last_axis_from(c, c.input(0), c.int_attr("in_num_col_dims", 1)), c.input(1)});
  if (c.optional_input(2) != nullptr) y = c.add(y, flattened(c, c.input(2)));
  return c.choice_attr("activation_type", {"", "relu"}).empty() ? y : c.op("Relu", {y});
}

Outputs linear(Context& c) {
  Value* product = c.op("MatMul", {c.input(0), transposed_if(c, c.flag("transpose_weight"), c.input(1))});
  return c.add(product, c.input(2));
}

Outputs add_product(Context& c) {
  Value* product = times(c, c.op("MatMul", {c.input(1), c.input(2)}), c.real_attr(either_name(c, "alpha", "Alpha"), 1));
  return c.add(product, times(c, c.input(0), c.real_attr(either_name(c, "beta", "Beta"), 1)));
}

/// Until release 2.5 the summed axis stayed.
Outputs dot(Context& c) {
  const Value* stated = c.source().output();
  Value* products = c.mul(c.input(0), c.input(1));
  return c.reduce("ReduceSum", products, {-1}, stated->has_rank() && stated->rank() == products->rank());
}

Outputs summation(Context& c) { return einsum(c, c.text_attr("equation"), required_list(c, 0)); }

Outputs bilinear(Context& c) {
  Value* y = bilinear_form(c, c.input(0), c.input(1), c.input(2));
  return c.optional_input(3) != nullptr ? c.add(y, c.input(3)) : y;
}

Outputs kron(Context& c) { return kronecker_product(c, c.input(0), c.input(1)); }

/// Axis 9 stands for the first of size 3.
Outputs cross(Context& c) {
  Value* x = c.input(0);
  int64_t axis = c.int_attr(either_name(c, "axis", "dim"), 9);
  if (axis == 9) axis = first_axis_of_three(x);
  return cross_product(c, x, c.input(1), axis);
}

Outputs take_diagonal(Context& c) {
  return diagonal(c, c.input(0), c.int_attr("offset", 0), c.int_attr("axis1", 0), c.int_attr("axis2", 1));
}

Outputs trace(Context& c) { return c.reduce("ReduceSum", take_diagonal(c).values[0], {-1}, false); }

/// From a vector to a matrix, or the other way.
Outputs diag(Context& c) {
  Value* x = c.input(0);
  const int64_t offset = c.int_attr("offset", 0);
  const double filler = c.real_attr("padding_value", 0);
  return x->rank() == 2 ? diagonal(c, x, offset, 0, 1) : embed_diagonal(c, flattened(c, x), offset, 0, 1, filler);
}

Outputs diag_embed(Context& c) {
  return embed_diagonal(c, c.input(0), c.int_attr("offset", 0), c.int_attr("dim1", -2), c.int_attr("dim2", -1));
}

Outputs invert_matrix(Context& c) { return inverse_matrix(c, c.input(0)); }

Outputs solve_for(Context& c) {
  Value* sides = c.input(1);
  if (sides->rank() == 1) return c.squeeze(solve_system(c, c.input(0), c.unsqueeze(sides, {-1})), {-1});
  require(sides->rank() != c.input(0)->rank() - 1,
          "its sides may be vectors or matrices; give them the matrices' rank");
  return solve_system(c, c.input(0), sides);
}

Outputs factorize(Context& c) {
  const bool is_upper = c.flag("upper");
  return transposed_if(c, is_upper, cholesky_factor(c, transposed_if(c, is_upper, c.input(0))));
}

}  // namespace

Family matrix_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"addmm baddbmm", "addmm", add_product, "Input X Y"},
      {"bilinear", "bilinear_tensor_product", bilinear, "X Y Weight Bias"},
      {"bmm", "bmm", direct<"MatMul">, "X Y"},
      {"cross", "cross", cross, "X Y"},
      {"diag", "diag_v2", diag},
      {"diag_embed", "diag_embed", diag_embed, "Input"},
      {"diagonal", "diagonal", take_diagonal, "Input"},
      {"dot", "dot", dot, "X Y"},
      {"einsum", "einsum", summation, "Operands"},
      {"", "fc", fully_connected, "Input W Bias"},
      {"kron", "kron", kron, "X Y"},
      {"linear_v2", "", linear},
      {"matmul", "matmul_v2", matmul, "X Y"},
      {"", "matmul", scaled_matmul, "X Y"},
      {"", "mul", flattened_product, "X Y"},
      {"mv", "mv", direct<"MatMul">, "X Vec"},
      {"trace", "trace", trace, "Input"},
      {"cholesky", "cholesky", factorize},
      {"det", "determinant", direct<"Det">, "Input"},
      {"inverse", "inverse", invert_matrix, "Input", "Output"},
      {"solve", "solve", solve_for, "X Y"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
