#include "builder/formulas.hpp"

#include <numbers>

#include "builder/arithmetic.hpp"

namespace netgraft {
namespace {

/// Formulas of one operand.
class Formulas {
 public:
  Formulas(Builder& b, const Node& node) : b_(b), node_(node), x_(node.required_input(0)) {}

  Value* result() {
    const std::string& op = node_.op;
    if (op == "Atan") return odd(atan_of(size()));
    if (op == "Asin") return odd(atan_of(b_.div(size(), root(b_.mul(one_minus(size()), one_plus(size()))))));
    if (op == "Acos") return twice(atan_of(root(b_.div(one_minus(x_), one_plus(x_)))));
    if (op == "Cos") return cosine();
    if (op == "Tan") return b_.div(b_.op("Sin", {x_}), cosine());
    if (op == "Sinh") return odd(sinh_of(size()));
    if (op == "Cosh") return one_plus(twice(square(sinh_of(half(size())))));
    if (op == "Asinh")
      return odd(inverse_hyperbolic(size(), b_.add(size(), b_.div(square(x_), one_plus(hypotenuse(x_))))));
    if (op == "Acosh") return acosh();
    if (op == "Atanh") return odd(half(log_one_plus(b_, b_.div(twice(size()), one_minus(size())))));
    if (op == "Softplus") return softplus();
    if (op == "Mish") return b_.mul(x_, b_.op("Tanh", {softplus()}));
    if (op == "Softsign") return b_.div(x_, one_plus(size()));
    if (op == "Elu") return unless_positive(b_.mul(exp_minus_one(b_, x_), attribute("alpha", 1)));
    if (op == "LeakyRelu") return unless_positive(b_.mul(x_, attribute("alpha", 0.01F)));
    if (op == "PRelu") return unless_positive(b_.mul(x_, node_.required_input(1)));
    if (op == "HardSigmoid")
      return clipped(b_, b_.add(b_.mul(x_, attribute("alpha", 0.2F)), attribute("beta", 0.5)), 0, 1);
    if (op == "HardSwish") return b_.mul(x_, clipped(b_, b_.add(b_.div(x_, number(6)), number(0.5)), 0, 1));
    return nullptr;
  }

 private:
  Value* number(double value) { return b_.scalar_like(x_, value); }
  Value* attribute(std::string_view name, double usual) { return number(node_.attributes.real(name, usual)); }
  Value* size() { return b_.op("Abs", {x_}); }
  Value* one_plus(Value* x) { return b_.add(x, number(1)); }
  Value* one_minus(Value* x) { return b_.sub(number(1), x); }
  Value* twice(Value* x) { return b_.mul(x, number(2)); }
  Value* half(Value* x) { return b_.mul(x, number(0.5)); }
  Value* square(Value* x) { return b_.mul(x, x); }
  Value* cosine() { return one_minus(twice(square(b_.op("Sin", {half(x_)})))); }
  Value* root(Value* x) { return b_.op("Sqrt", {x}); }
  Value* hypotenuse(Value* x) { return root(one_plus(square(x))); }
  Value* odd(Value* of_size) { return b_.mul(of_size, b_.where(has_minus_sign(b_, x_), number(-1), number(1))); }
  Value* unless_positive(Value* y) { return b_.where(compare(b_, "Greater", x_, 0), x_, y); }

  /// Of a number that isn't negative. Three halvings of an angle of at most pi/4 leave one for which a short series
  /// does.
  Value* atan_of(Value* x) {
    if (x->dtype() == DType::Float32) return b_.op("Atan", {x});
    constexpr int kHalvings = 3;
    constexpr int kTerms = 9;
    Value* is_steep = compare(b_, "Greater", x, 1);
    Value* slope = b_.where(is_steep, b_.div(number(1), x), x);
    Value* shrinking = number(1);
    for (int i = 0; i < kHalvings; ++i) shrinking = b_.mul(shrinking, one_plus(hypotenuse(b_.div(slope, shrinking))));
    Value* squared = square(b_.div(slope, shrinking));
    Value* series = number(0);
    for (int term = kTerms - 1; term >= 0; --term)
      series = b_.sub(number(1.0 / ((2 * term) + 1)), b_.mul(squared, series));
    Value* angle = b_.mul(slope, b_.div(b_.mul(series, number(1 << kHalvings)), shrinking));
    return b_.where(is_steep, b_.sub(number(std::numbers::pi / 2), angle), angle);
  }

  /// Of a number that isn't negative. In two factors, so that it overflows no sooner than the result.
  Value* sinh_of(Value* x) {
    Value* growth = b_.op("Exp", {half(x)});
    Value* share = b_.op("Neg", {exp_minus_one(b_, b_.mul(x, number(-2)))});
    return b_.mul(b_.mul(half(growth), share), growth);
  }

  /// log(1 + excess), where the excess is about 2x, and overflows for a huge x.
  Value* inverse_hyperbolic(Value* x, Value* excess) {
    Value* for_huge = b_.add(b_.op("Log", {x}), number(std::numbers::ln2));
    return b_.where(compare(b_, "Greater", x, 1e9), for_huge, log_one_plus(b_, excess));
  }

  Value* acosh() {
    Value* above_one = b_.sub(x_, number(1));
    return inverse_hyperbolic(x_, b_.add(above_one, b_.mul(root(above_one), root(one_plus(x_)))));
  }

  Value* softplus() {
    return b_.add(b_.op("Max", {x_, number(0)}), log_one_plus(b_, b_.op("Exp", {b_.op("Neg", {size()})})));
  }

  Builder& b_;
  const Node& node_;
  Value* x_;
};

}  // namespace

Value* by_formula(Builder& b, const Node& node) { return Formulas(b, node).result(); }

}  // namespace netgraft
