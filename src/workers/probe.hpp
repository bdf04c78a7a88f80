// Runs a model that is still in the IR.
#pragma once

#include <vector>

#include "workers/inputs/inputs.hpp"

namespace netgraft {

/// The types that tensors of the main graph have in a run on the first set of inputs. Only what they depend on is run.
/// Large weights reach ONNX Runtime through a scratch file in `folder`, which it maps instead of copying.
std::vector<Type> probe_types(const Model& model, const Strings& names, const InputOptions& options,
                              const Path& folder);

}  // namespace netgraft
