#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace netgraft {

/// An integer that may be known only at run time: a number, or a canonical polynomial over symbols and over floor
/// divisions, minima, maxima and broadcasts of such. It is a size, or an element of a small integer tensor.
///
/// `a == b` means provably equal. `a != b` means only that equality isn't proved; use differs_from() for the rest.
class Dim {
 public:
  constexpr Dim(int64_t value = 0) : offset_(value) {}
  /// A size that equals every other one of that name.
  static Dim named(std::string_view name);
  /// A size that is not known to equal any other.
  static Dim unknown();
  /// Likewise, but of either sign.
  static Dim unknown_integer();

  bool is_constant() const { return terms_ == nullptr; }
  /// Throws unless constant.
  int64_t value() const;
  std::optional<int64_t> constant() const { return is_constant() ? std::optional(offset_) : std::nullopt; }

  bool is_non_negative() const;
  /// Non-negative once its symbols are large enough, like the `H - 2` that a convolution leaves.
  bool is_size() const;
  bool differs_from(Dim other) const;
  /// Whether it is one term with a factor above 1, like `64*N`.
  bool is_multiple() const;
  /// Whether it can be spelled with numbers and names alone.
  bool is_named() const;
  /// Whether it is a bare unknown that was made after `mark` was taken.
  bool is_unknown_since(uint64_t mark) const;
  static uint64_t mark();
  std::string to_string() const;

  bool operator==(const Dim&) const = default;
  friend Dim operator+(Dim left, Dim right);
  friend Dim operator*(Dim left, Dim right);
  friend Dim operator-(Dim value) { return value * -1; }
  friend Dim operator-(Dim left, Dim right) { return left + -right; }

  struct Terms;

 private:
  friend class DimAlgebra;

  int64_t offset_;
  const Terms* terms_ = nullptr;  ///< Interned for the life of the process.
};

Dim floor_div(Dim dividend, Dim divisor);
inline Dim ceil_div(Dim dividend, Dim divisor) { return floor_div(dividend + divisor - 1, divisor); }
inline Dim floor_mod(Dim dividend, Dim divisor) { return dividend - (floor_div(dividend, divisor) * divisor); }
Dim minimum(Dim left, Dim right);
Dim maximum(Dim left, Dim right);
/// The size that two broadcast to. Throws if they can't.
Dim broadcast(Dim left, Dim right);
/// The better known of two sizes that the model requires to be equal. Throws if they can't be.
Dim unify(Dim left, Dim right);

inline std::string format_as(Dim dim) { return dim.to_string(); }

}  // namespace netgraft
