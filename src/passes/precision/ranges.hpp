// How large each float32 value of a graph can get, going by its constants.
//
// Bounds that hold for any input grow without limit through trained layers. So the model's inputs and the results of
// normalisations are taken to be of ordinary size, and a layer's results follow from the norms of its weights.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "passes/precision/plan.hpp"

namespace netgraft::precision {

/// The largest magnitude in a tensor of which nothing else is known. Its typical one is 1.
inline constexpr double kOrdinary = 256;
/// How many times larger than its typical elements the largest of a channel is taken to be.
inline constexpr double kCrestFactor = 16;
inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

struct Range {
  enum class Kind : uint8_t {
    Plain,
    Statistic,     ///< A sum, a mean, a norm or a count. Dividing by it normalises.
    Inverse,       ///< The reciprocal of a statistic. Multiplying by it normalises, to the typical size of this range.
    Distribution,  ///< The result of a Softmax.
  };

  /// Of the finite elements.
  double low = -kOrdinary;
  double high = kOrdinary;
  double typical = 1;
  /// No element other than 0 is smaller. 0 if that isn't known.
  double least = 0;
  /// For a layer's result, the factor by which a typical channel grew.
  double gain = 0;
  /// How many layers lie between it and the last value of known size.
  int depth = 0;
  /// It grows with this power of the size of the model's inputs: 1 after a layer, 2 after a gate, 0 once normalised.
  double degree = 0;
  Kind kind = Kind::Plain;
  /// The bounds hold for any input.
  bool is_proven = false;
  bool is_constant = false;
  /// It holds the model's inputs, which neither a layer nor a normalisation has brought to scale.
  bool is_raw = false;

  double peak() const { return std::max(-low, high); }
  /// Its typical size if the inputs are pixels, which nobody has scaled down.
  double typical_for_pixels() const { return typical * std::pow(kOrdinary / 2, degree); }
  bool has_one_sign() const { return low >= 0 || high <= 0; }
  bool operator==(const Range&) const = default;
};

/// What the channels of a layer's result are, in multiples of the size of its input.
struct Gains {
  /// The norms of the channels' weights, which is what inputs of either sign grow by.
  double median_norm = 0;
  double greatest_norm = 0;
  /// The magnitudes of their sums, which is what the inputs' mean grows by.
  double median_sum = 0;
  double greatest_sum = 0;
  /// How many weights a channel has.
  double terms = 1;
};

struct Weights {
  Range range;
  Gains gains;
  /// Whether those of some input channel are tiny. For large weights it is left until somebody asks.
  std::optional<bool> shrinks_a_channel;
};

Range range_of_constant(const Tensor& tensor);
/// Nothing unless the use is that of constant weights by a layer whose channels are known.
std::optional<Weights> weights_in(const Use& use);
/// For weights that are computed from constants, or whose channels aren't known.
Gains gains_by_size(const Range& weights, double terms);
/// A layer that isn't dense is a convolution.
Range range_of_layer(const Range& input, const Gains& gains, const Range& bias, bool is_dense);
/// For a layer that has no weights.
Range range_of_inner_product(const Range& a, const Range& b, double terms);
/// How many products a layer adds up for each element of its result.
double terms_of_layer(const Node& layer);

/// For a step that is no layer and has operands, whose ranges are given. It sets neither `is_constant` nor `is_raw`.
Range range_of_operation(const PlannedNode& step, std::span<const Range> operands);
/// What holds for the elements of both.
Range hull(const Range& a, const Range& b);

class Ranges {
 public:
  /// Goes through all steps. Constants are read once, however often this is called.
  void estimate(const Plan& plan, const Masks& masks);
  const Range& of(const Value* value);
  const std::optional<Weights>& weights_of(const Use& use);

 private:
  /// Several at a time. A large tensor is shared out among the threads by itself.
  void read_small_weights(const Plan& plan);
  Range result_of(const PlannedNode& step, const Plan& plan, const Masks& masks);
  Range result_of_layer(const PlannedNode& step);

  std::unordered_map<const Value*, Range> ranges_;
  std::map<std::pair<const Node*, size_t>, std::optional<Weights>> weights_;
};

/// Whether a layer's constants, or those just after it, show that it expects an input that is huge or far from 0.
bool normalizes_its_input(Node& layer, Ranges& ranges);

}  // namespace netgraft::precision
