// Finds the smaller blocks of a transformer where a graph spells them out. All are float32.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace netgraft {

/// x / sqrt(mean(x * x) + epsilon) * scale, over the last axis, whose size is fixed.
struct RmsNorm {
  Value* x;
  /// A constant vector, or null.
  Value* scale;
  double epsilon;
  Value* result;
};

/// The node is the one that divides. A scale that follows it is taken in.
std::optional<RmsNorm> rms_norm_at(const Node& node);

/// Turns each pair of elements that lie half a head apart.
struct Rotation {
  /// [batch, heads, tokens, size], with fixed heads and size.
  Value* x;
  /// [batch or 1, 1, tokens or 1, size], or with fewer axes. The second half repeats the first.
  Value* cosines;
  Value* sines;
};

/// The node is the final sum.
std::optional<Rotation> rotation_at(const Node& node);

}  // namespace netgraft
