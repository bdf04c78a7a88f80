#include "passes/rewrites/polynomial.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/operands.hpp"
#include "analysis/rounding.hpp"
#include "analysis/traits.hpp"

namespace netgraft {
namespace {

constexpr int kMostSteps = 6;
constexpr size_t kMostSources = 12;

Polynomial term(double coefficient, size_t x_power = 0, size_t gate_power = 0) {
  Polynomial result;
  result.terms[gate_power][x_power] = coefficient;
  return result;
}

/// In floating point, a sum whose terms cancel or drown is not the polynomial that it is in real numbers.
std::optional<Polynomial> sum(Polynomial a, const Polynomial& b, double sign, DType dtype) {
  for (size_t k = 0; k < 8; ++k) {
    double& total = a.terms[k / 4][k % 4];
    const double addend = sign * b.terms[k / 4][k % 4];
    if (!adds_safely(total, addend, dtype)) return std::nullopt;
    total += addend;
  }
  return a;
}

/// Nor is a product that may overflow or underflow on the way.
std::optional<Polynomial> product(const Polynomial& a, const Polynomial& b, DType dtype) {
  Polynomial result;
  for (size_t m = 0; m < 8; ++m) {
    for (size_t n = 0; n < 8; ++n) {
      const double coefficient = a.terms[m / 4][m % 4] * b.terms[n / 4][n % 4];
      if (coefficient == 0) continue;
      if ((m / 4) + (n / 4) > 1 || (m % 4) + (n % 4) > 3 || !is_moderate_factor(coefficient, dtype))
        return std::nullopt;
      double& total = result.terms[(m / 4) + (n / 4)][(m % 4) + (n % 4)];
      if (!adds_safely(total, coefficient, dtype)) return std::nullopt;
      total += coefficient;
    }
  }
  return result;
}

std::optional<Polynomial> expand(const Value* value, const Value* x, const Value* gate, int steps) {
  if (value == x || value == gate) return value == x ? term(1, 1) : term(1, 0, 1);
  if (value->constant) {
    // A scalar of higher rank would change the result's shape.
    const bool fits = value->constant->count() == 1 && value->rank() <= (x->has_rank() ? x->rank() : 0);
    const auto number = fits ? constant_scalar(value) : std::nullopt;
    return number && std::isfinite(*number) ? std::optional(term(*number)) : std::nullopt;
  }
  const Node* node = value->producer();
  if (steps == 0 || node == nullptr || !is_arithmetic(*node)) return std::nullopt;
  const auto left = expand(node->required_input(0), x, gate, steps - 1);
  if (!left) return std::nullopt;
  const DType dtype = x->dtype();
  if (node->op == "Neg") return sum({}, *left, -1, dtype);
  const auto right = expand(node->required_input(1), x, gate, steps - 1);
  if (!right) return std::nullopt;
  if (node->op == "Add" || node->op == "Sub") return sum(*left, *right, node->op == "Add" ? 1 : -1, dtype);
  // Infinity times 0 is NaN, so such a term doesn't vanish.
  const auto is_zero = [](const Polynomial& factor) { return factor.terms == Polynomial().terms; };
  if (is_zero(*left) || is_zero(*right)) return std::nullopt;
  if (node->op == "Mul") return product(*left, *right, dtype);
  const double number = right->terms[0][0];
  if (!node->input(1)->constant) return std::nullopt;
  if (node->op == "Div") return product(*left, term(1 / number), dtype);
  const auto square = number == 2 || number == 3 ? product(*left, *left, dtype) : std::nullopt;
  return square && number == 3 ? product(*square, *left, dtype) : square;
}

}  // namespace

bool Polynomial::matches(const Polynomial& other, DType dtype) const {
  const double tolerance = dtype == DType::Float16 ? 1e-3 : dtype == DType::Float32 ? 1e-6 : 0;
  for (size_t k = 0; k < 8; ++k) {
    const double wanted = other.terms[k / 4][k % 4];
    if (!(std::abs(terms[k / 4][k % 4] - wanted) <= tolerance * std::abs(wanted))) return false;
  }
  return true;
}

bool is_arithmetic(const Node& node) {
  return has_trait(node, Trait::Arithmetic) && node.is_standard() && node.attributes.empty();
}

std::optional<Polynomial> polynomial_of(const Value* value, const Value* x, const Value* gate) {
  return expand(value, x, gate, kMostSteps);
}

Values arithmetic_sources(Value* value) {
  Values sources{value};
  for (size_t i = 0; i < sources.size() && sources.size() < kMostSources; ++i) {
    const Node* node = sources[i]->producer();
    if (node == nullptr || !is_arithmetic(*node)) continue;
    for (Value* input : node->inputs()) {
      if (input != nullptr && !input->constant && !std::ranges::contains(sources, input)) sources.push_back(input);
    }
  }
  return sources;
}

}  // namespace netgraft
