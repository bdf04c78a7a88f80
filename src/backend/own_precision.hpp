// A lower precision, for a target whose runtime has rules of its own for it.
#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <optional>

#include "passes/quantize/weights.hpp"
#include "platform/file_range.hpp"

namespace netgraft {

struct Extent {
  double lowest = HUGE_VAL;
  double highest = -HUGE_VAL;
};
/// By the names of tensors.
using Extents = std::map<std::string, Extent>;

/// Runs files of the target on the user's data.
class Calibrator {
 public:
  virtual ~Calibrator() = default;

  /// Of those of the tensors that the file has. Its outputs are what later errors are measured against.
  virtual Extents measure(const Path& in_floats, const Strings& tensors) = 0;
  /// As Int8Plan::error, on so many sets of inputs at most. Nothing if the data isn't real.
  virtual std::optional<double> error_of(const Path& trial, size_t most_sets) = 0;
};

struct OwnPrecision {
  bool halves_weights = false;
  std::optional<WeightScheme> weights;
  std::optional<int64_t> block;
  /// Set for --int8.
  Calibrator* calibrator = nullptr;
  double most_error = HUGE_VAL;
  /// The inputs and outputs that are to hold quantised integers.
  std::vector<std::pair<std::string, DType>> interface;
  NodeChoice is_chosen;
};

}  // namespace netgraft
