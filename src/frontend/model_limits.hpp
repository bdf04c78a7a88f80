#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// Refuses a model that was just read, if later stages would take for ever on it.
void require_within_limits(const Model& model);

}  // namespace netgraft
