// Arithmetic on complex tensors, part by part. The machine does the same for the operators that only move elements.
#include "builder/complex.hpp"

#include <numbers>

#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

ComplexParts parts_of(Call& c, const Datum& datum, DType dtype) {
  if (datum.is(Kind::Complex)) return {c.operand(datum.items()[0], dtype), c.operand(datum.items()[1], dtype)};
  Value* real = c.operand(datum, dtype);
  return {real, c.fill(c.shape_of(real), c.scalar(dtype, 0))};
}

ComplexParts self_parts(Call& c) { return parts_of(c, c.arg(0), c.promoted({c.arg(0)})); }
Result as_result(const ComplexParts& z) { return Result::complex(z.real, z.imaginary); }

/// `first` is the argument on the left. The other is multiplied by alpha.
template <OpName op, size_t first = 0>
Result complex_sum(Call& c) {
  const DType dtype = c.promoted({c.arg(0), c.arg(1)});
  const ComplexParts x = parts_of(c, c.arg(first), dtype);
  const ComplexParts y = parts_of(c, c.arg(1 - first), dtype);
  Value* real = c.op(op.view(), {x.real, times(c, y.real, c.real_arg("alpha"))});
  return Result::complex(real, c.op(op.view(), {x.imaginary, times(c, y.imaginary, c.real_arg("alpha"))}));
}

template <OpName op>
Result product(Call& c) {
  const DType dtype = c.promoted({c.arg(0), c.arg(1)});
  const ComplexParts x = parts_of(c, c.arg(0), dtype);
  const ComplexParts y = parts_of(c, c.arg(1), dtype);
  const auto apply = [&](Value* a, Value* b) { return c.op(op.view(), {a, b}); };
  if (!c.arg(1).is(Kind::Complex)) {
    Value* real = apply(x.real, y.real);
    return Result::complex(real, apply(x.imaginary, y.real));
  }
  return as_result(complex_product(c, op.view(), x, y));
}

Result magnitude(Call& c) { return c.op("Sqrt", {squared_size(c, self_parts(c))}); }

Result angle(Call& c) {
  if (c.arg(0).is(Kind::Complex)) {
    const ComplexParts z = self_parts(c);
    return arc_tangent(c, z.imaginary, z.real);
  }
  Value* x = floating_self(c);
  Value* half_turns = times(c, c.cast(compare(c, "Less", x, 0), x->dtype()), std::numbers::pi);
  return c.where(c.op("IsNaN", {x}), x, half_turns);
}

Result exponential(Call& c) {
  const ComplexParts z = self_parts(c);
  return as_result(from_polar(c, c.op("Exp", {z.real}), z.imaginary));
}

Result conjugate(Call& c) {
  if (!c.arg(0).is(Kind::Complex)) return c.arg(0);
  const Datum imaginary = c.machine.call("aten::neg", {c.arg(0).items()[1]});
  const Datum& source = c.arg(0).items()[1];
  Heap::relate(imaginary.cell, root_of(source.cell));
  return c.heap().compound(Kind::Complex, {c.arg(0).items()[0], imaginary});
}

template <size_t index>
Result part(Call& c) {
  return c.arg(0).is(Kind::Complex) ? c.arg(0).items()[index] : c.arg(0);
}

Result from_parts(Call& c) {
  const Values parts = broadcast_together(c, {c.tensor("real"), c.tensor("imag")});
  return Result::complex(parts[0], parts[1]);
}

/// Its parts stay numbers, and so adapt to the type of a tensor.
Result complex_number(Call& c) {
  return c.heap().compound(Kind::Complex, {Datum::of(c.real_arg("x")), Datum::of(c.real_arg("y"))});
}

Result adjoint(Call& c) {
  const Datum swapped = c.machine.call("aten::transpose", {c.arg(0), Datum::of(int64_t{-2}), Datum::of(int64_t{-1})});
  return c.machine.call("aten::conj", {swapped});
}

Result polar(Call& c) { return as_result(from_polar(c, c.tensor("abs"), c.tensor("angle"))); }

Result view_as_complex(Call& c) {
  const auto select = [&](int64_t index) {
    return c.machine.call("aten::select", {c.arg(0), Datum::of(int64_t{-1}), Datum::of(index)});
  };
  return c.heap().compound(Kind::Complex, {select(0), select(1)});
}

Result view_as_real(Call& c) {
  const ComplexParts z = self_parts(c);
  const Datum result = c.machine.tensor(stacked_last(c, {z.real, z.imaginary}));
  for (const Datum& source : c.arg(0).items()) Heap::relate(result.cell, root_of(source.cell));
  return result;
}

Result unchanged(Call& c) { return c.arg(0); }

}  // namespace

Family complex_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"complex", "x:n, y:n", complex_number},
      {"adjoint mH", "self:Z", adjoint},
      {"complex", "real, imag", from_parts},
      {"polar", "abs, angle", polar},
      {"real", "self:Z", part<0>},
      {"imag", "self:C", part<1>},
      {"view_as_complex", "self", view_as_complex},
      {"view_as_real", "self:C", view_as_real},
      {"conj _conj conj_physical", "self:Z", conjugate},
      {"resolve_conj resolve_neg", "self:Z", unchanged},
      {"abs", "self:C", magnitude},
      {"angle", "self:Z", angle},
      {"exp", "self:C", exponential},
      {"add", "self:C, other:Z, alpha=1", complex_sum<"Add">},
      {"add", "self, other:C, alpha=1", complex_sum<"Add">},
      {"rsub", "self:C, other:Z, alpha=1", complex_sum<"Sub", 1>},
      {"rsub", "self, other:C, alpha=1", complex_sum<"Sub", 1>},
      {"sub", "self:C, other:Z, alpha=1", complex_sum<"Sub">},
      {"sub", "self, other:C, alpha=1", complex_sum<"Sub">},
      {"mul", "self:C, other:Z", product<"Mul">},
      {"mul", "self, other:C", product<"Mul">},
      {"div", "self:C, other:Z", product<"Div">},
      {"div", "self, other:C", product<"Div">},
      {"matmul", "self:C, other:Z", product<"MatMul">},
  });
  return kOperators;
}

}  // namespace netgraft::torch
