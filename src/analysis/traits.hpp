// What each operator is like. Passes ask here, so that a new operator of any domain needs only a row in
// trait_table.cpp.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "ir/graph.hpp"

namespace netgraft {

enum class Trait : uint8_t {
  /// Each element of the result depends on the same element of input 0 alone. Other inputs are scalars.
  Unary,
  /// Each element of the result depends on the same element of all inputs, which broadcast.
  Broadcasts,
  /// The order of its operands does not matter.
  Commutes,
  /// The Reduce family, without ArgMax and ArgMin.
  Reduces,
  /// The result is input 0 under another shape.
  Reshapes,
  /// Each element of the result is one of input 0, chosen by its position.
  Copies,
  /// Each element of the result is one of some input, chosen by its position or by a condition.
  Merges,
  /// Each element of the result is one of some input, or zero, chosen by comparing.
  Selects,
  /// Input 1 holds indices into input 0.
  Indexes,
  /// It reads input 0 at positions that are floats.
  Samples,
  /// It compares two inputs, and gives bools.
  Compares,
  /// It gives sizes or positions.
  Counts,
  /// The same inputs may give other results.
  Random,
  /// It goes to or from quantised integers.
  Quantization,
  /// An operator of polynomials and their quotients.
  Arithmetic,
  /// It sums products of inputs 0 and 1, as a layer with weights does.
  Product,
  Recurrent,
  Normalizes,
  Averages,
  /// A smooth relative of Relu.
  Rectifier,
  /// It treats the real and the imaginary parts of complex numbers alike.
  Linear,
  /// Axis 1 holds channels, and those after it an image.
  ChannelsFirst,
  /// Like the elementwise and reducing operators, it leaves each axis of input 0 in its place.
  KeepsAxes,
  /// Each row of a matrix gives one of the result.
  RowWise,
  /// The least change of an operand can change the result by a whole step.
  Jumps,
  /// Near a pole or a zero, it magnifies the relative error of its operand.
  Steep,
  /// It turns a small operand into a result near a constant.
  Exponential,
  /// It grows no faster than a logarithm.
  Logarithmic,
  /// The result is small whatever the operand.
  Bounded,
  /// The result can be many times larger than the operands.
  Explodes,
  /// So can a value on the way to the result.
  ExplodesInside,
  /// Its operands are positions or angles, or get rounded or inverted, so half precision is too little.
  NeedsPrecision,
  /// Runtimes approximate it, with an error that is absolute rather than relative.
  Saturates,
  /// No rounding of an operand changes the result.
  IgnoresRounding,
  /// If the values of input 0 differ by more than their roundings, those of the result do too.
  KeepsSpread,
  /// Like the elementwise and reducing operators, it can be computed in a wider type and cast back.
  Widens,
};

class Traits {
 public:
  constexpr Traits(std::initializer_list<Trait> traits = {}) {
    for (const Trait trait : traits) bits_ |= uint64_t{1} << std::to_underlying(trait);
  }
  constexpr bool has(Trait trait) const { return has_any({trait}); }
  constexpr bool has_any(Traits wanted) const { return (bits_ & wanted.bits_) != 0; }

 private:
  uint64_t bits_ = 0;
};

/// An operator that has no row has none.
Traits traits_of(std::string_view domain, std::string_view op);
inline Traits traits_of(const Node& node) { return traits_of(node.domain, node.op); }

/// These are false for a node whose attributes are those of a function's caller, since its meaning isn't known.
inline bool has_any_trait(const Node& node, Traits wanted) {
  return traits_of(node).has_any(wanted) && !node.attributes.has_references();
}
inline bool has_trait(const Node& node, Trait trait) { return has_any_trait(node, {trait}); }

inline bool is_unary_elementwise(const Node& node) { return has_trait(node, Trait::Unary); }
inline bool is_broadcasting(const Node& node) {
  // Before opset 7, an `axis` aligned the operands in another way.
  return has_trait(node, Trait::Broadcasts) && !node.attributes.has("axis");
}
inline bool is_elementwise(const Node& node) { return is_unary_elementwise(node) || is_broadcasting(node); }
inline bool is_reduction(const Node& node) { return has_trait(node, Trait::Reduces); }
inline bool is_reshaping(const Node& node) { return has_trait(node, Trait::Reshapes); }
inline bool is_quantization(const Node& node) { return traits_of(node).has(Trait::Quantization); }
/// The same inputs give the same outputs. False for random and unknown operators, inside regions too.
bool is_deterministic(const Node& node);

}  // namespace netgraft
