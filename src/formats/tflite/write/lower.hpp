// TFLite's side of the legaliser.
#pragma once

#include <optional>

#include "backend/legalize.hpp"
#include "passes/optimize.hpp"

namespace netgraft::tflite {

/// Leaves only builtin operators, and the "if" and "while" of backend/spellings.hpp, unless it returns refusals.
/// Without `simplification`, the transposes around each convolution stay.
Refusals lower(Model& model, const std::optional<OptimizeOptions>& simplification);
Strings writable_operators();

}  // namespace netgraft::tflite
