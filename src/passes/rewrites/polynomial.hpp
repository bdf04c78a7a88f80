// Reads scalar arithmetic as a polynomial, so that one pattern covers every way of spelling a formula.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>

#include "ir/graph.hpp"

namespace netgraft {

/// In two values: `x`, up to its cube, and `gate`, to the first power.
struct Polynomial {
  /// Entry [j][i] belongs to gate^j * x^i.
  std::array<std::array<double, 4>, 2> terms{};

  /// Whether it equals `other`, up to the rounding of constants to `dtype`.
  bool matches(const Polynomial& other, DType dtype) const;
};

/// Add, Sub, Mul, Div, Neg or Pow.
bool is_arithmetic(const Node& node);
/// Nothing unless `value` is computed from those two and scalar constants alone, in a few steps that neither cancel nor
/// lose a term. `gate` may be null.
std::optional<Polynomial> polynomial_of(const Value* value, const Value* x, const Value* gate = nullptr);
/// `value` and what it is computed from in a few arithmetic steps, without constants, nearest first.
Values arithmetic_sources(Value* value);

}  // namespace netgraft
