// Inverses, linear systems and factors.
#include "builder/solver.hpp"

#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

Result invert_matrix(Call& c) { return inverse_matrix(c, c.self()); }

Result solve_for(Call& c) {
  Value* matrices = c.self();
  Value* sides = c.tensor("B");
  // The sides are vectors if they have the matrices' shape without its last axis.
  bool are_vectors = sides->rank() == 1;
  if (sides->rank() > 1 && sides->rank() == matrices->rank() - 1) {
    const auto rows = std::span(matrices->shape()).first(sides->rank());
    are_vectors = std::ranges::equal(sides->shape(), rows);
    require(are_vectors || !std::ranges::equal(sides->shape(), rows, [](Dim x, Dim y) { return !x.differs_from(y); }),
            "whether its sides are vectors depends on dynamic dimensions; fix them with --input-shapes");
  }
  if (are_vectors) sides = c.unsqueeze(sides, {-1});
  const auto turned = [&](Value* x) { return c.flag("left") ? x : swapped(c, x, -1, -2); };
  Value* y = turned(solve_system(c, turned(matrices), turned(sides)));
  return are_vectors ? c.squeeze(y, {-1}) : y;
}

Result factorize(Call& c) {
  const auto turned = [&](Value* x) { return c.flag("upper") ? swapped(c, x, -1, -2) : x; };
  return turned(cholesky_factor(c, turned(c.self())));
}

}  // namespace

Family solver_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"inverse", "self", invert_matrix},
      {"linalg_inv", "A:T", invert_matrix},
      {"linalg_solve", "A:T, B, left=True", solve_for},
      {"linalg_cholesky", "self, upper=False", factorize},
  });
  return kOperators;
}

}  // namespace netgraft::torch
