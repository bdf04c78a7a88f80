// What rewrites ask before they change how a float is computed.
//
// A rewrite may move a result by a few roundings of that result. It may not lose a small term beside a large one,
// cancel large terms, underflow or overflow, or move a value that a comparison, a rounding or a cast to an integer then
// reads.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft {

/// Finds the floats whose last bit matters to a node that reads them later, however far away and in whichever region.
class Sensitivity {
 public:
  /// The second argument is for a function whose results a caller reads in that way.
  explicit Sensitivity(const Graph& graph, bool has_sensitive_outputs = false);

  /// Whether a comparison, a rounding, a cast to an integer or an unknown operator depends on the value.
  bool reaches_step(const Value* value) const { return (marks_of(value) & kStep) != 0; }
  /// Whether a logarithm, a divisor or the like magnifies its error, and can tell 0 from -0.
  bool reaches_pole(const Value* value) const { return (marks_of(value) & kPole) != 0; }
  bool may_move(const Value* value) const { return marks_of(value) == 0; }

  /// For a value that takes over the readers of another.
  void inherit(const Value* replacement, const Value* old);

 private:
  using Marks = uint8_t;
  static constexpr Marks kStep = 1;
  static constexpr Marks kPole = 2;

  Marks marks_of(const Value* value) const;
  void mark(const Value* value, Marks marks);
  void mark_operands(const Node& node, Marks marks);
  void spread_marks();

  std::unordered_map<const Value*, Marks> values_;
  std::unordered_map<const Node*, Marks> nodes_;
  std::vector<const Value*> waiting_;
};

/// Whether the weights have long fractions. The last bits of a sum of their products then depend on the runtime, and no
/// model relies on them. With whole numbers and short fractions, as in a box or a difference filter, sums are exact.
bool looks_trained(const Value& weights);

/// Whether `term` would keep less than half of its digits in a sum with `other`.
bool drowns(double term, double other, DType dtype);
/// Whether the sum loses neither term, and they don't cancel.
bool adds_safely(double left, double right, DType dtype);
/// Whether x + (first + second) stays within a few roundings of (x + first) + second for every x, even near 0.
bool offsets_merge(double first, double second, DType dtype);
/// Whether cancelling a term of this size would leave more than a few roundings of 1.
bool is_large_offset(double offset, DType dtype);

/// Whether products of a few such factors and of ordinary values are far from overflow and underflow.
bool is_moderate_factor(double factor, DType dtype);
/// Whether multiplying by it rounds nothing.
bool is_power_of_two(double factor);
/// Below this, numbers have lost digits to underflow.
double smallest_precise(DType dtype);

}  // namespace netgraft
