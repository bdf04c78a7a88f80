// Looks inside a Dim, for code that computes one at run time or keys a table with it.
#pragma once

#include <cstddef>
#include <optional>

#include "ir/dim.hpp"

namespace netgraft {

/// The outermost operation of an expression.
struct DimParts {
  enum class Operation : uint8_t { Add, Sub, Mul, FloorDiv, Min, Max, Broadcast };
  Operation operation;
  Dim left;
  Dim right;
};

/// Nothing for a number or a bare symbol.
std::optional<DimParts> parts_of(Dim dim);

/// A new symbol that is spelled like a named one, and is not known to equal it.
Dim namesake_of(Dim symbol);

struct DimHash {
  size_t operator()(Dim dim) const;
};

/// Its value if every symbol is `size`.
double estimate(Dim dim, double size);

}  // namespace netgraft
