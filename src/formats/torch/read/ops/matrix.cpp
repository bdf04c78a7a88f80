// Products of matrices, and distances between their rows.
#include <ranges>

#include "analysis/equation.hpp"
#include "builder/einsum.hpp"
#include "builder/matrices.hpp"
#include "builder/statistics.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Value* product_of(Call& c, size_t first) {
  return widened_op(c, "MatMul", {c.tensor(c.arg(first)), c.tensor(c.arg(first + 1))});
}

Value* outer_of(Call& c, size_t first) {
  return c.tensor(
      c.machine.call("aten::mul", {c.machine.tensor(c.unsqueeze(c.tensor(c.arg(first)), {1})), c.arg(first + 1)}));
}

Result matmul(Call& c) {
  if (c.arg(0).cell->layout == Layout::Contiguous && c.arg(1).is(Kind::Tensor) &&
      c.arg(1).cell->layout == Layout::Contiguous)
    c.layout = Layout::Contiguous;
  return product_of(c, 0);
}

Result outer(Call& c) { return outer_of(c, 0); }

Result linear_layer(Call& c) {
  if (c.arg(0).cell->layout == Layout::Contiguous) c.layout = Layout::Contiguous;
  return linear(c, c.self(), c.tensor("weight"), c.optional_tensor("bias"));
}

/// beta * self + alpha * product. With a beta of 0, not even NaN comes through.
Result add_product(Call& c) {
  Value* y = c.name() == "addr" ? outer_of(c, 1) : product_of(c, 1);
  if (c.name() == "addbmm") y = c.cast(c.reduce("ReduceSum", widened(c, y), {0}, false), y->dtype());
  const auto scaled = [&](Value* x, std::string_view factor) {
    return c.real_arg(factor) == 1 ? x : widened_op(c, "Mul", {x, c.operand(factor, x->dtype())});
  };
  y = scaled(y, "alpha");
  Value* base = c.operand("self", y->dtype());
  return c.real_arg("beta") == 0 ? y : widened_op(c, "Add", {y, scaled(base, "beta")});
}

Result einstein_sum(Call& c) {
  const Values operands = c.tensors("tensors");
  require(!operands.empty() && (is_float(operands[0]->dtype()) || operands[0]->dtype() == DType::Int64),
          "only floats and int64 are supported");
  const Datum result = c.machine.tensor(einsum(c, Equation(c.text_arg("equation")).text(), operands));
  const Datum& first = c.arg("tensors").items()[0];
  if (c.arg("tensors").items().size() == 1) Heap::relate(result.cell, root_of(first.cell));
  return result;
}

Value* contracted(Builder& b, Value* x, Value* y, const Ints& x_axes, const Ints& y_axes) {
  require(x_axes.size() == y_axes.size() && x->rank() + y->rank() <= 26, "its axes don't fit its operands");
  const auto labels = [](int64_t first, int64_t count) {
    return std::views::iota('a' + first, 'a' + first + count) | std::ranges::to<std::string>();
  };
  const std::string left = labels(0, x->rank());
  std::string right = labels(x->rank(), y->rank());
  const DType dtype = x->dtype();
  x = widened(b, x);
  y = widened(b, y);
  for (const auto& [own, other] : std::views::zip(x_axes, y_axes)) {
    right[normalize_axis(other, y->rank())] = left[normalize_axis(own, x->rank())];
    // An axis of 1 broadcasts.
    if (x->dim(own) == 1 && y->dim(other) != 1) y = b.reduce("ReduceSum", y, {other}, true);
    if (y->dim(other) == 1 && x->dim(own) != 1) x = b.reduce("ReduceSum", x, {own}, true);
  }
  std::string output = left + right;
  std::erase_if(output, [&](char label) { return left.contains(label) && right.contains(label); });
  return b.cast(einsum(b, fmt::format("{},{}->{}", left, right, output), {x, y}), dtype);
}

Result tensordot(Call& c) {
  return contracted(c, c.self(), c.tensor("other"), c.ints_arg("dims_self"), c.ints_arg("dims_other"));
}

Result inner(Call& c) {
  const Ints axes = c.self()->rank() > 0 && c.tensor("other")->rank() > 0 ? Ints{-1} : Ints();
  return contracted(c, c.self(), c.tensor("other"), axes, axes);
}

Result vector_dot(Call& c) {
  Value* products = c.op("Mul", {c.tensor("x"), c.tensor("y")});
  return c.reduce("ReduceSum", products, c.axes("dim", products), false);
}

Result chained(Call& c) {
  const Values factors = c.tensors("tensors");
  require(!factors.empty(), "it has no matrices");
  return std::ranges::fold_left(std::span(factors).subspan(1), factors[0],
                                [&](Value* x, Value* y) { return widened_op(c, "MatMul", {x, y}); });
}

Result bilinear(Call& c) {
  const Values all{widened(c, c.tensor("input1")), widened(c, c.tensor("input2")), widened(c, c.tensor("weight"))};
  Value* y = bilinear_form(c, all[0], all[1], all[2]);
  return c.cast(c.has("bias") ? c.add(y, c.operand("bias", y->dtype())) : y, c.self()->dtype());
}

Result cross(Call& c) {
  const Values pair = broadcast_together(c, {c.self(), c.tensor("other")});
  return cross_product(c, pair[0], pair[1], c.has("dim") ? c.axis("dim", pair[0]) : first_axis_of_three(c.self()));
}

Result kronecker(Call& c) { return kronecker_product(c, c.self(), c.tensor("other")); }

Result trace(Call& c) {
  Value* x = c.cast(c.self(), is_float(c.self()->dtype()) ? c.self()->dtype() : DType::Int64);
  return c.reduce("ReduceSum", diagonal(c, x, 0, 0, 1), {0}, false);
}

Result determinant(Call& c) {
  Value* x = c.self();
  Value* y =
      x->dim(-1) == 0 ? c.fill(c.sizes_of(x, axis_range(0, x->rank() - 2)), c.scalar_like(x, 1)) : c.op("Det", {x});
  return c.name() == "logdet" ? c.op("Log", {y}) : y;
}

Result all_distances(Call& c) {
  Value* gaps = c.op("Sub", {c.unsqueeze(c.tensor("x1"), {-2}), c.unsqueeze(c.tensor("x2"), {-3})});
  return vector_norm(c, gaps, c.real_arg("p"), {-1}, false);
}

Result pairwise_distance(Call& c) {
  Value* gaps =
      c.tensor(c.machine.call("aten::add", {c.machine.call("aten::sub", {c.arg(0), c.arg(1)}), c.arg("eps")}));
  return vector_norm(c, gaps, c.real_arg("p"), gaps->rank() > 0 ? Ints{-1} : Ints(), c.flag("keepdim"));
}

Result cosine_similarity(Call& c) {
  Values pair = broadcast_together(c, {c.tensor("x1"), c.tensor("x2")});
  const Ints axes = c.axes("dim", pair[0]);
  for (Value*& x : pair) x = c.div(x, c.op("Max", {vector_norm(c, x, 2, axes, true), c.operand("eps", x->dtype())}));
  return c.reduce("ReduceSum", c.op("Mul", pair), axes, false);
}

/// The rows are sorted by group, and `offs` has the end of each. A group's rows meet only its own matrix.
Result grouped_product(Call& c) {
  Value* rows = c.self();
  Value* matrices = c.tensor(c.arg(1));
  require(rows->rank() == 2 && matrices->rank() == 3 && matrices->dim(0).is_constant() && matrices->dim(0) != 0,
          "only rows by a fixed number of matrices are supported");
  Value* ends = c.operand("offs", DType::Int64);
  Values products;
  Value* start = c.ints({0});
  for (int64_t group = 0; group < matrices->dim(0).value(); ++group) {
    c.heap().spend(Heap::kStepsPerTranslation);
    Value* end = list_item(c, ends, group);
    products.push_back(
        c.op("MatMul", {c.op("Slice", {rows, start, end, c.ints({0})}), c.gather(matrices, c.integer(group))}));
    start = end;
  }
  Value* y = with_length(c, c.concat(products, 0), 0, size_of(c, rows, 0));
  y->type.shape = Shape{rows->dim(0), matrices->dim(2)};
  return y;
}

}  // namespace

Family matrix_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"matmul linalg_matmul vdot", "self, other", matmul},
      {"mm bmm", "self, mat2", matmul},
      {"mv", "self, vec", matmul},
      {"dot", "self, tensor", matmul},
      {"outer ger", "self, vec2", outer},
      {"linear", "input, weight, bias=None", linear_layer},
      {"addmm", "self, mat1, mat2, beta=1, alpha=1", add_product},
      {"addmv", "self, mat, vec, beta=1, alpha=1", add_product},
      {"addr", "self, vec1, vec2, beta=1, alpha=1", add_product},
      {"addbmm baddbmm", "self, batch1, batch2, beta=1, alpha=1", add_product},
      {"einsum", "equation, tensors, ~path=None", einstein_sum},
      {"tensordot", "self, other, dims_self, dims_other", tensordot},
      {"inner", "self, other", inner},
      {"linalg_vecdot", "x, y, dim=-1", vector_dot},
      {"linalg_multi_dot", "tensors", chained},
      {"bilinear", "input1, input2, weight, bias=None", bilinear},
      {"cross", "self, other, dim=None", cross},
      {"linalg_cross", "self, other, dim=-1", cross},
      {"kron", "self, other", kronecker},
      {"trace", "self", trace},
      {"det logdet", "self", determinant},
      {"linalg_det", "A", determinant},
      {"cdist _cdist_forward", "x1, x2, p=2.0, ~compute_mode=None", all_distances},
      {"pairwise_distance", "x1, x2, p=2.0, eps=1e-06, keepdim=False", pairwise_distance},
      {"cosine_similarity", "x1, x2, dim=1, eps=1e-08", cosine_similarity},
      {"_grouped_mm", "self, mat2, offs:T, bias=None, out_dtype=None", grouped_product},
      {"transformers::grouped_mm_fallback", "input, weight, offs", grouped_product},
  });
  return kOperators;
}

}  // namespace netgraft::torch
