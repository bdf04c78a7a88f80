// Measures what 8 bits do to a model's results, and keeps that under a bound.
#pragma once

#include "passes/quantize/smoothing.hpp"
#include "workers/inputs/inputs.hpp"

namespace netgraft {

/// All that is learnt from the data.
struct Int8Plan {
  /// A layer stays in floats if an operand has none.
  Ranges ranges;
  Smoothing smoothing;
  ChannelMeans means;
  /// The root mean square of the error, as a share of the deviation of float32's result, for the worst output. Nothing
  /// if there was no data to measure it on.
  std::optional<double> error;
};

inline constexpr double kUsualInt8Error = 0.1;

struct Int8Budget {
  double most_error;
  /// A calibration cache can't hold the factors.
  bool may_smooth;
};

/// Measures the error with these ranges. Above the bound it smooths outliers and corrects biases, and then takes the
/// ranges from the tensors that do the most harm. Throws if none can stay.
Int8Plan plan_within_budget(const Model& model, const Int8Layers& layers, Ranges ranges, const InputOptions& data,
                            const Int8Budget& budget);

}  // namespace netgraft
