// Inputs that the user supplies, in files or from a script.
#pragma once

#include "workers/inputs/inputs.hpp"

namespace netgraft {

/// Each reads one set of inputs when it is called.
using StoredSets = std::vector<std::function<NamedTensors()>>;

/// The sets in the options' files and folders. `inputs` are those that must be fed.
StoredSets sets_in(const InputOptions& options, const Values& inputs);
/// Gives `take` up to `most` sets from the user's data loader.
void run_script(const InputOptions& options, size_t most, const std::function<void(NamedTensors)>& take);

}  // namespace netgraft
