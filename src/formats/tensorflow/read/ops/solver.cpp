// Inverses, linear systems and factors.
#include "builder/solver.hpp"

#include <array>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

Value* maybe_adjoint(Context& c, Value* x) { return c.flag("adjoint") ? swapped(c, x, -1, -2) : x; }

Outputs inverse(Context& c) { return inverse_matrix(c, maybe_adjoint(c, c.input(0))); }
Outputs solve(Context& c) { return solve_system(c, maybe_adjoint(c, c.input(0)), c.input(1)); }
Outputs cholesky(Context& c) { return cholesky_factor(c, c.input(0)); }

/// The other triangle is not read.
Outputs solve_triangular(Context& c) {
  Value* x = c.input(0);
  Value* size = size_of(c, x, -1);
  Value* is_outside = c.op(c.flag("lower", true) ? "Less" : "Greater", {positions(c, size, 1), positions(c, size)});
  return solve_system(c, maybe_adjoint(c, c.where(is_outside, c.scalar_like(x, 0), x)), c.input(1));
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
