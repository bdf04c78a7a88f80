// Finds inputs on which the source of a conversion runs.
#pragma once

#include "workers/inputs/inputs.hpp"
#include "workers/runner.hpp"

namespace netgraft {

struct Trials {
  struct Run {
    NamedTensors inputs;
    NamedTensors outputs;
  };
  /// There is at least one.
  std::vector<Run> runs;
  /// What gave the first.
  InputOptions data;
};

/// Dynamic dimensions that `data` leaves open are tried until the source has run at two sizes. Throws if it runs at
/// none, or if its outputs are random.
Trials run_source(Runner& source, const Model& result, InputOptions data);

}  // namespace netgraft
