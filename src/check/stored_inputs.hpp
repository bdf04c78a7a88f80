// Inputs that the user supplies, in files or from a script.
#pragma once

#include "check/inputs.hpp"

namespace netgraft {

/// Each reads one set of inputs when it is called.
using StoredSets = std::vector<std::function<NamedTensors()>>;

/// A folder stands for its files. A .npy holds one input, so as many in a row as there are `inputs` make a set.
StoredSets sets_in(const std::vector<Path>& paths, const Strings& inputs);
/// Gives `take` up to `most` sets from the user's data loader.
void run_script(const InputOptions& options, size_t most, const std::function<void(NamedTensors)>& take);

}  // namespace netgraft
