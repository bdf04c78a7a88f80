// Measures the ranges of a model's tensors, for quantisation.
#pragma once

#include "passes/quantize.hpp"
#include "workers/inputs/inputs.hpp"

namespace netgraft {

struct CalibrationOptions {
  enum class Source : uint8_t {
    /// The data or the cache, whichever there is. If there are both they must agree.
    Given,
    Data,
    Cache,
    /// For timing. It leaves the cache alone.
    Random,
    /// The first that there is of a cache, data and random data, as in Polygraphy.
    FirstFound,
  };

  Source source = Source::Given;
  /// entropy, minmax or percentile. Empty leaves it to the target.
  std::string method;
  /// The share of the values that percentile keeps.
  double quantile = 0.9999;
  /// It is read if it has content, and otherwise written, unless `source` says otherwise.
  Path cache;
  /// The error that --int8 may cause. Nothing leaves it to the default.
  std::optional<double> most_error;
};

/// Changes ranges that were measured on the user's data, before a cache gets them or is compared with them.
using RangeEditor = std::function<void(Ranges&)>;

/// The ranges of the named tensors of an inferred model. It holds one set of inputs at a time.
Ranges calibrate(const Model& model, const Strings& tensors, const InputOptions& data,
                 const CalibrationOptions& options, const RangeEditor& edit);

}  // namespace netgraft
