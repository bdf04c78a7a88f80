// What a program asks about a tensor, and about where it runs.
#include "formats/torch/read/ops/families.hpp"
#include "formats/torch/read/quantized.hpp"
#include "formats/torch/read/storage.hpp"

namespace netgraft::torch {
namespace {

Datum size_along(Call& c, int64_t axis) {
  Value* x = c.self();
  if (x->has_rank() && (axis >= x->rank() || axis < -x->rank()))
    throw Raised{fmt::format("a tensor of shape {} has no axis {}", to_string(x->shape()), axis)};
  return x->has_rank() && x->dim(axis).is_constant() ? Datum::of(x->dim(axis).value()) : Datum::of(size_of(c, x, axis));
}

Result size(Call& c) {
  if (c.has("dim"))
    return c.arg("dim").value == nullptr ? size_along(c, c.int_arg("dim"))
                                         : Datum::of(c.gather(c.shape_of(c.self()), c.index("dim")));
  Data sizes;
  for (const int64_t axis : all_axes(c.self())) sizes.push_back(size_along(c, axis));
  return c.heap().list(sizes);
}

Result length(Call& c) { return size_along(c, 0); }
Result rank(Call& c) { return c.self()->has_rank() ? Datum::of(c.self()->rank()) : Datum::of(rank_of(c, c.self())); }
Result element_total(Call& c) { return Datum::of(c.op("Size", {c.self()})); }
Result shape_as_tensor(Call& c) { return c.shape_of(c.self()); }
Result element_size(Call& c) { return Datum::of(int64_t{bit_width(c.self()->dtype()) / 8}); }
Result is_floating_point(Call& c) { return Datum::of(c.arg(0).is(Kind::Tensor) && is_float(c.self()->dtype())); }
Result is_complex(Call& c) { return Datum::of(c.arg(0).is(Kind::Complex)); }

Result is_quantized(Call& c) { return Datum::of(c.arg(0).is(Kind::Quantized)); }

Result dtype(Call& c) {
  if (c.arg(0).is(Kind::Quantized))
    return Datum::of(quantized_code(c.tensor(Quantized::of(c.arg(0)).integers)->dtype()));
  if (!c.arg(0).is(Kind::Complex)) return Datum::of(code_of(c.self()->dtype()));
  return Datum::of(
      code_of(c.tensor(c.arg(0).items()[0])->dtype() == DType::Float64 ? DType::Complex128 : DType::Complex64));
}

Result result_type(Call& c) { return Datum::of(code_of(c.promoted({c.arg(0), c.arg(1)}))); }

/// Only the choice between equal ways of computing may hang on this, so what isn't known counts as false.
Result is_contiguous(Call& c) { return Datum::of(c.arg(0).cell->layout == Layout::Contiguous); }

template <bool answer>
Result always(Call&) {
  return Datum::of(answer);
}

Result cpu(Call& c) { return c.heap().text("cpu"); }
Result strided(Call&) { return Datum::of(int64_t{0}); }

}  // namespace

Family query_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"size sym_size prim::shape", "self, dim=None", size, Role::Measures},
      {"len", "t:T", length, Role::Measures},
      {"dim", "self", rank, Role::Measures},
      {"numel sym_numel", "self", element_total, Role::Measures},
      {"_shape_as_tensor", "self", shape_as_tensor, Role::Measures},
      {"element_size", "self", element_size},
      {"is_floating_point", "self:Z", is_floating_point},
      {"is_complex", "self:Z", is_complex},
      {"is_contiguous", "self:Z", is_contiguous},
      {"prim::dtype", "a:Z", dtype},
      {"prim::dtype", "a:Q", dtype},
      {"prim::is_quantized", "a", is_quantized},
      {"result_type", "tensor, other", result_type},
      // The program is taken to run on the CPU, without gradients.
      {"device prim::device prim::type", "~a, ~index=None", cpu},
      {"prim::layout", "~a", strided},
      {"prim::is_cpu", "~a", always<true>},
      {"prim::is_cuda prim::is_nested prim::is_sparse prim::requires_grad", "~a", always<false>},
      {"is_grad_enabled is_autocast_enabled is_autocast_cpu_enabled", "~device_type=None", always<false>},
  });
  return kOperators;
}

}  // namespace netgraft::torch
