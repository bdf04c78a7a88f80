// Rewrites a model for one release of TensorRT.
#pragma once

#include "backend/legalize.hpp"
#include "formats/tensorrt/write/release.hpp"

namespace netgraft::tensorrt {

/// Spells refused nodes with others, where that can be done exactly. Returns all that was refused before.
Refusals rewrite_for_parser(Model& model, const Release& release);

/// The last step, once the precision is lowered. Throws if TensorRT would still compute a node differently.
void finish_for_parser(Model& model, const Release& release);

}  // namespace netgraft::tensorrt
