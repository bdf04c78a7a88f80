// To flip a node is to run it on operands that are transposed by some permutation, which transposes its results too.
#pragma once

#include <optional>

#include "builder/builder.hpp"

namespace netgraft {

struct Flippable {
  /// How many leading inputs are transposed. Those of lower rank are first raised to the permutation's.
  size_t operands = 1;
  /// False for a reduction that drops the axes that move.
  bool results_follow = true;
  /// The flipped node runs slower, like a softmax over another axis than the last.
  bool is_slower = false;
};

std::optional<Flippable> flippable(const Node& node, const Ints& permutation, int opset);
/// Emits the flipped node on `inputs`, of which the leading ones are transposed already.
Values emit_flipped(Builder& b, const Node& node, Values inputs, const Ints& permutation);

/// A small constant behind a DequantizeLinear with one scale, which takes another layout as cheaply as a plain one.
bool is_quantized_constant(const Value& value);

}  // namespace netgraft
