// What LiteRT's integer kernels ask of the scales of their operands and results.
#pragma once

#include <map>

#include "formats/tflite/scales.hpp"
#include "ir/graph.hpp"

namespace netgraft::tflite {

enum class IntegerRule : uint8_t {
  /// There is no integer kernel.
  None,
  /// The results have the operand's scale, and are exact.
  Moves,
  /// The same, but they are rounded.
  Averages,
  /// All operands and the result have one scale.
  Joins,
  /// Weights with a scale for each channel, and a bias in the scale of the products.
  Layer,
  /// Each operand and the result have a scale of their own.
  Rescales,
  /// The result has the scales of fixed_scales().
  Fixed,
};

/// `ops` has names with spaces between them.
bool is_among(const Node& node, std::string_view ops);

IntegerRule rule_for(const Node& node, DType codes = DType::Int8);
Scales fixed_scales(const Node& node, DType codes);

/// Whether all kernels take these scales. With others they fail to load, or overflow.
bool are_within_limits(const Node& node, const std::map<size_t, Scales>& operands, const Scales& result);

/// The place of the operand that flows through it. A layer's weights are operand 1.
size_t data_place(const Node& node);
size_t bias_place(const Node& layer);
/// The axis of a layer's weights that counts the channels of its result.
int64_t channel_axis(const Node& layer);

/// Holds the same real numbers in other codes, which have at least as many bits.
Scales recoded(const Scales& scales, DType codes);
/// The integers nearest to `reals`, and the reverse.
Tensor codes_for(const Tensor& reals, const Scales& scales);
Tensor reals_for(const Tensor& codes, const Scales& scales);
/// Symmetric, in int8. No scale is below its entry in `least`, which may be empty.
Scales scales_for_weights(const Tensor& weights, std::optional<int64_t> axis, const Reals& least = {});

}  // namespace netgraft::tflite
