#include "ir/dim.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <mutex>
#include <numeric>
#include <set>
#include <tuple>
#include <vector>

#include "ir/dim_parts.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };

struct Atom {
  Kind kind = Kind::Symbol;
  Dim left;
  Dim right;
  std::string name;
  bool non_negative = false;
  bool size = false;
  bool named = false;
  int weight = 1;  ///< The number of atoms in its spelling.
  uint64_t id = 0;
};

struct Factor {
  const Atom* atom;
  auto operator<=>(const Factor& other) const { return atom->id <=> other.atom->id; }
  bool operator==(const Factor&) const = default;
};
using Monomial = std::vector<Factor>;            ///< Sorted. Empty stands for 1.
using Polynomial = std::map<Monomial, int64_t>;  ///< To coefficients.

/// An expression past this weight proves nothing in practice, so it becomes an unknown.
constexpr int kHeaviestExpression = 48;

int64_t floor_quotient(int64_t dividend, int64_t divisor) {
  const int64_t quotient = dividend / divisor;
  return dividend % divisor != 0 && (dividend < 0) != (divisor < 0) ? quotient - 1 : quotient;
}

}  // namespace

struct Dim::Terms {
  Polynomial polynomial;
  auto operator<=>(const Terms&) const = default;
};

/// Owns the interned atoms and sums, and converts between them and Dim.
class DimAlgebra {
 public:
  static DimAlgebra& instance() {
    static DimAlgebra algebra;
    return algebra;
  }

  static Polynomial expand(Dim dim) {
    Polynomial polynomial = dim.terms_ != nullptr ? dim.terms_->polynomial : Polynomial();
    if (dim.offset_ != 0) polynomial[{}] = dim.offset_;
    return polynomial;
  }
  static int64_t offset(Dim dim) { return dim.offset_; }
  static const Dim::Terms* terms(Dim dim) { return dim.terms_; }

  template <typename Predicate>
  static bool all_atoms(Dim dim, bool positive_coefficients, const Predicate& holds) {
    if (dim.terms_ == nullptr) return true;
    return std::ranges::all_of(dim.terms_->polynomial, [&](const auto& term) {
      return (term.second > 0 || !positive_coefficients) &&
             std::ranges::all_of(term.first, [&](Factor factor) { return holds(*factor.atom); });
    });
  }

  static int weight(Dim dim) {
    int total = 0;
    all_atoms(dim, false, [&](const Atom& atom) { return (total += atom.weight) > 0; });
    return total;
  }

  /// The atom of a `dim` that is one atom plus a number.
  static const Atom* shifted_atom(Dim dim) {
    if (dim.terms_ == nullptr || dim.terms_->polynomial.size() != 1) return nullptr;
    const auto& [monomial, coefficient] = *dim.terms_->polynomial.begin();
    return coefficient == 1 && monomial.size() == 1 ? monomial[0].atom : nullptr;
  }
  static const Atom* sole_atom(Dim dim) { return dim.offset_ == 0 ? shifted_atom(dim) : nullptr; }

  Dim collect(Polynomial polynomial) {
    Dim dim;
    if (const auto number = polynomial.extract(Monomial())) dim.offset_ = number.mapped();
    std::erase_if(polynomial, [](const auto& term) { return term.second == 0; });
    if (polynomial.empty()) return dim;
    const std::scoped_lock lock(mutex_);
    dim.terms_ = &*sums_.insert({std::move(polynomial)}).first;
    return weight(dim) <= kHeaviestExpression ? dim : symbol("", dim.is_non_negative());
  }

  Dim symbol(std::string_view name, bool non_negative) {
    const std::scoped_lock lock(mutex_);
    const Atom atom{
        .name = std::string(name), .non_negative = non_negative, .size = non_negative, .named = !name.empty()};
    if (name.empty()) return add(atom);
    const auto found = names_.find(name);
    return found != names_.end() ? found->second : names_.emplace(name, add(atom)).first->second;
  }

  Dim namesake(std::string name) {
    const std::scoped_lock lock(mutex_);
    return add({.name = std::move(name), .non_negative = true, .size = true, .named = true});
  }

  Dim compound(Kind kind, Dim left, Dim right, bool non_negative, bool size) {
    const int total = weight(left) + weight(right) + 1;
    if (total > kHeaviestExpression) return symbol("", non_negative);
    if (kind != Kind::FloorDiv && expand(right) < expand(left)) std::swap(left, right);
    const std::scoped_lock lock(mutex_);
    const auto [entry, added] = compounds_.try_emplace({kind, left.terms_, left.offset_, right.terms_, right.offset_});
    if (added) {
      entry->second = add({.kind = kind,
                           .left = left,
                           .right = right,
                           .non_negative = non_negative,
                           .size = size,
                           .named = left.is_named() && right.is_named(),
                           .weight = total});
    }
    return entry->second;
  }

  uint64_t atom_count() {
    const std::scoped_lock lock(mutex_);
    return atoms_.size();
  }

 private:
  Dim add(Atom atom) {
    atom.id = atoms_.size();
    return collect({{{{&atoms_.emplace_back(std::move(atom))}}, 1}});
  }

  std::recursive_mutex mutex_;
  std::deque<Atom> atoms_;
  std::set<Dim::Terms> sums_;
  std::map<std::string, Dim, std::less<>> names_;
  std::map<std::tuple<Kind, const Dim::Terms*, int64_t, const Dim::Terms*, int64_t>, Dim> compounds_;
};

namespace {

DimAlgebra& algebra() { return DimAlgebra::instance(); }

std::string spell(const Atom& atom) {
  switch (atom.kind) {
    case Kind::Symbol:
      return atom.named ? atom.name : "?";
    case Kind::FloorDiv:
      return fmt::format("floor(({})/{})", atom.left,
                         atom.right.is_constant() ? atom.right.to_string() : fmt::format("({})", atom.right));
    case Kind::Min:
      return fmt::format("min({},{})", atom.left, atom.right);
    case Kind::Max:
      return fmt::format("max({},{})", atom.left, atom.right);
    case Kind::Broadcast:
      return fmt::format("broadcast({},{})", atom.left, atom.right);
  }
  std::unreachable();
}

/// Whether `outer` is built by `kind` from `inner`, so that combining them again changes nothing.
bool absorbs(Kind kind, Dim outer, Dim inner) {
  if (outer == inner) return true;
  const Atom* atom = DimAlgebra::sole_atom(outer);
  return atom != nullptr && atom->kind == kind &&
         (absorbs(kind, atom->left, inner) || absorbs(kind, atom->right, inner));
}

bool at_most(Dim low, Dim high) {
  if (low.is_constant() && high.is_constant()) return low.value() <= high.value();
  return high == INT64_MAX || low == INT64_MIN || (high - low).is_non_negative() || absorbs(Kind::Min, low, high) ||
         absorbs(Kind::Max, high, low);
}

std::optional<Dim> divide_exactly(Dim dividend, Dim divisor) {
  const Polynomial denominator = DimAlgebra::expand(divisor);
  if (denominator.size() != 1) return dividend == divisor ? std::optional<Dim>(1) : std::nullopt;
  const auto& [factors, scale] = *denominator.begin();
  Polynomial quotient;
  for (const auto& [monomial, coefficient] : DimAlgebra::expand(dividend)) {
    if (scale < 0 || coefficient % scale != 0 || !std::ranges::includes(monomial, factors)) return std::nullopt;
    Monomial rest;
    std::ranges::set_difference(monomial, factors, std::back_inserter(rest));
    quotient[rest] = coefficient / scale;
  }
  return algebra().collect(std::move(quotient));
}

/// Whether `part` is `whole` cut off at a number above 1, like the rows that are taken from a table of positions.
bool is_capped(Dim part, Dim whole) {
  const Atom* atom = DimAlgebra::sole_atom(part);
  return atom != nullptr && atom->kind == Kind::Min &&
         ((atom->left == whole && atom->right.constant() > 1) || (atom->right == whole && atom->left.constant() > 1));
}

Dim floor_atom(Dim dividend, Dim divisor) {
  return algebra().compound(Kind::FloorDiv, dividend, divisor, dividend.is_non_negative() && divisor.is_size(),
                            dividend.is_size() && divisor.is_size());
}

Dim divide_by_positive(Dim dividend, int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  int64_t common = divisor;
  for (const auto& [monomial, coefficient] : DimAlgebra::expand(dividend)) {
    if (coefficient == INT64_MIN) return Dim::unknown_integer();
    if (monomial.empty()) {
      whole[monomial] = floor_quotient(coefficient, divisor);
      rest[monomial] = coefficient % divisor + (coefficient % divisor < 0 ? divisor : 0);
    } else if (coefficient % divisor == 0) {
      whole[monomial] = coefficient / divisor;
    } else {
      rest[monomial] = coefficient;
      common = std::gcd(common, coefficient);
    }
  }
  for (auto& [monomial, coefficient] : rest) coefficient /= common;
  divisor /= common;
  const Dim quotient = algebra().collect(std::move(whole));
  const Dim remainder = algebra().collect(std::move(rest));
  if (remainder.is_constant()) return quotient;
  // floor((floor(x / a) + k) / b) is floor((x + k a) / (a b)), which keeps a chain of strided layers flat.
  const Atom* inner = DimAlgebra::shifted_atom(remainder);
  if (inner != nullptr && inner->kind == Kind::FloorDiv && inner->right.constant() > 0) {
    return quotient + floor_div(inner->left + (inner->right * DimAlgebra::offset(remainder)), inner->right * divisor);
  }
  return quotient + floor_atom(remainder, divisor);
}

}  // namespace

Dim Dim::named(std::string_view name) { return algebra().symbol(name, true); }
Dim Dim::unknown() { return algebra().symbol("", true); }
Dim Dim::unknown_integer() { return algebra().symbol("", false); }
uint64_t Dim::mark() { return algebra().atom_count(); }

int64_t Dim::value() const {
  if (!is_constant()) fail("a size ({}) must be known when converting; fix it with --input-shapes", to_string());
  return offset_;
}

bool Dim::is_non_negative() const {
  return offset_ >= 0 && DimAlgebra::all_atoms(*this, true, [](const Atom& atom) { return atom.non_negative; });
}

bool Dim::is_size() const {
  if (is_constant()) return offset_ >= 0;
  return DimAlgebra::all_atoms(*this, true, [](const Atom& atom) { return atom.size; });
}

bool Dim::differs_from(Dim other) const {
  if (terms_ == other.terms_) return offset_ != other.offset_;
  return (*this - other - 1).is_non_negative() || (other - *this - 1).is_non_negative();
}

bool Dim::is_multiple() const {
  return !is_constant() && offset_ == 0 && terms_->polynomial.size() == 1 && terms_->polynomial.begin()->second > 1;
}

bool Dim::is_named() const {
  return DimAlgebra::all_atoms(*this, false, [](const Atom& atom) { return atom.named; });
}

bool Dim::is_unknown_since(uint64_t mark) const {
  const Atom* atom = DimAlgebra::sole_atom(*this);
  return atom != nullptr && atom->kind == Kind::Symbol && !atom->named && atom->id >= mark;
}

std::string Dim::to_string() const {
  if (is_constant()) return std::to_string(offset_);
  // Sorted by their text, since the order in which symbols were made differs from run to run.
  std::vector<std::pair<std::string, int64_t>> terms;
  for (const auto& [monomial, coefficient] : terms_->polynomial) {
    std::vector<std::string> factors;
    for (const Factor& factor : monomial) factors.push_back(spell(*factor.atom));
    std::ranges::sort(factors);
    terms.emplace_back(fmt::to_string(fmt::join(factors, "*")), coefficient);
  }
  std::ranges::sort(terms);
  std::ranges::stable_partition(terms, [](const auto& term) { return term.second > 0; });
  std::string text;
  for (const auto& [product, coefficient] : terms) {
    if (coefficient > 0 && !text.empty()) text += '+';
    if (coefficient != 1) text += coefficient == -1 ? "-" : fmt::format("{}*", coefficient);
    text += product;
  }
  return offset_ == 0 ? text : fmt::format("{}{:+}", text, offset_);
}

double estimate(Dim dim, double size) {
  double sum = 0;
  for (const auto& [monomial, coefficient] : DimAlgebra::expand(dim)) {
    auto term = static_cast<double>(coefficient);
    for (const auto [atom] : monomial) {
      const double left = atom->kind == Kind::Symbol ? size : estimate(atom->left, size);
      const double right = atom->kind == Kind::Symbol ? size : estimate(atom->right, size);
      if (atom->kind == Kind::FloorDiv) {
        term *= right != 0 ? std::floor(left / right) : 0;
      } else {
        term *= atom->kind == Kind::Min ? std::min(left, right) : std::max(left, right);
      }
    }
    sum += term;
  }
  return sum;
}

Dim operator+(Dim left, Dim right) {
  if (left.is_constant()) std::swap(left, right);
  if (right.is_constant()) {
    return __builtin_add_overflow(left.offset_, right.offset_, &left.offset_) ? Dim::unknown_integer() : left;
  }
  Polynomial sum = DimAlgebra::expand(left);
  for (const auto& [monomial, coefficient] : DimAlgebra::expand(right)) {
    int64_t& total = sum[monomial];
    if (__builtin_add_overflow(total, coefficient, &total)) return Dim::unknown_integer();
  }
  return algebra().collect(std::move(sum));
}

Dim operator*(Dim left, Dim right) {
  if (left.is_constant() && right.is_constant()) {
    return __builtin_mul_overflow(left.offset_, right.offset_, &left.offset_) ? Dim::unknown_integer() : left;
  }
  if (left == 1 || right == 1) return left == 1 ? right : left;
  Polynomial product;
  const Polynomial multiplier = DimAlgebra::expand(right);
  for (const auto& [first, first_coefficient] : DimAlgebra::expand(left)) {
    for (const auto& [second, second_coefficient] : multiplier) {
      Monomial monomial;
      std::ranges::merge(first, second, std::back_inserter(monomial));
      int64_t& total = product[monomial];
      int64_t term = 0;
      if (__builtin_mul_overflow(first_coefficient, second_coefficient, &term) ||
          __builtin_add_overflow(total, term, &total)) {
        return Dim::unknown_integer();
      }
    }
  }
  return algebra().collect(std::move(product));
}

Dim floor_div(Dim dividend, Dim divisor) {
  if (divisor == 1) return dividend;
  if (divisor == 0 || divisor == INT64_MIN) return Dim::unknown_integer();
  if (!divisor.is_constant()) {
    const auto exact = divide_exactly(dividend, divisor);
    return exact ? *exact : floor_atom(dividend, divisor);
  }
  if (divisor.value() < 0) return floor_div(-dividend, -divisor);
  if (dividend.is_constant()) return floor_quotient(dividend.value(), divisor.value());
  return divide_by_positive(dividend, divisor.value());
}

Dim minimum(Dim left, Dim right) {
  if (at_most(left, right)) return left;
  if (at_most(right, left)) return right;
  return algebra().compound(Kind::Min, left, right, left.is_non_negative() && right.is_non_negative(),
                            left.is_size() && right.is_size());
}

Dim maximum(Dim left, Dim right) {
  if (at_most(left, right)) return right;
  if (at_most(right, left)) return left;
  return algebra().compound(Kind::Max, left, right, left.is_non_negative() || right.is_non_negative(),
                            left.is_size() || right.is_size());
}

Dim broadcast(Dim left, Dim right) {
  if (right == 1 || absorbs(Kind::Broadcast, left, right) || is_capped(right, left)) return left;
  if (left == 1 || absorbs(Kind::Broadcast, right, left) || is_capped(left, right)) return right;
  require(!left.is_constant() || !right.is_constant(), "sizes {} and {} don't broadcast", left, right);
  if (left.is_constant() || right.is_constant()) return left.is_constant() ? left : right;
  return algebra().compound(Kind::Broadcast, left, right, true, true);
}

Dim unify(Dim left, Dim right) {
  if (left == right) return left;
  require(!left.is_constant() || !right.is_constant(), "sizes {} and {} should be equal", left, right);
  const auto cost = [](Dim dim) { return std::pair(!dim.is_named(), DimAlgebra::weight(dim)); };
  return cost(right) < cost(left) ? right : left;
}

std::optional<DimParts> parts_of(Dim dim) {
  using enum DimParts::Operation;
  if (dim.is_constant()) return std::nullopt;
  Polynomial terms = DimAlgebra::terms(dim)->polynomial;
  if (const int64_t offset = DimAlgebra::offset(dim); offset != 0) {
    const Dim rest = algebra().collect(terms);
    return (-rest).is_size() ? DimParts{Sub, offset, -rest} : DimParts{Add, rest, offset};
  }
  auto [monomial, coefficient] = std::pair<Monomial, int64_t>(*terms.rbegin());
  if (terms.size() > 1) {
    const Dim last = algebra().collect({{monomial, coefficient}});
    return coefficient < 0 ? DimParts{Sub, dim - last, -last} : DimParts{Add, dim - last, last};
  }
  if (coefficient != 1) return DimParts{Mul, algebra().collect({{monomial, 1}}), coefficient};
  const Factor last = monomial.back();
  monomial.pop_back();
  if (!monomial.empty()) {
    return DimParts{Mul, algebra().collect({{monomial, 1}}), algebra().collect({{Monomial{last}, 1}})};
  }
  const Atom& atom = *last.atom;
  switch (atom.kind) {
    case Kind::Symbol:
      return std::nullopt;
    case Kind::FloorDiv:
      return DimParts{FloorDiv, atom.left, atom.right};
    case Kind::Min:
      return DimParts{Min, atom.left, atom.right};
    case Kind::Max:
      return DimParts{Max, atom.left, atom.right};
    case Kind::Broadcast:
      return DimParts{Broadcast, atom.left, atom.right};
  }
  std::unreachable();
}

Dim namesake_of(Dim symbol) { return algebra().namesake(symbol.to_string()); }

size_t DimHash::operator()(Dim dim) const {
  return (std::hash<const void*>()(DimAlgebra::terms(dim)) * 31) + DimAlgebra::offset(dim);
}

}  // namespace netgraft
