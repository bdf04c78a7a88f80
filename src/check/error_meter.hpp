// How far a model in a lower precision is from its float32 form, on the user's data.
#pragma once

#include "ir/model.hpp"
#include "workers/inputs/inputs.hpp"

namespace netgraft {

/// Holds the first sets of inputs, and what float32 makes of them.
class ErrorMeter {
 public:
  /// The outputs of `reference` are what is judged.
  ErrorMeter(const Model& reference, const InputOptions& data);

  /// The root mean square of the error, as a share of the deviation of the reference's result, for the worst of the
  /// outputs of `trial`. Those are the reference's first.
  double error_of(const Model& trial, size_t most_sets = SIZE_MAX) const;

 private:
  std::vector<NamedTensors> inputs_;
  std::vector<NamedTensors> expected_;
};

}  // namespace netgraft
