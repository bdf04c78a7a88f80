// Groups of steps whose rounding errors add up or cancel badly, although each alone would be safe.
#pragma once

#include <vector>

#include "passes/precision/plan.hpp"

namespace netgraft::precision {

/// The steps by which a loop's state decays, grows or sums up terms, with `carry` itself. None for a state that is
/// only moved, or that passes through the activation of a layer.
std::vector<PlannedNode*> steps_of_recurrence(const Plan& plan, PlannedNode& carry);

/// The steps of both terms, if `difference` is a variance or a covariance in the form E[xy] - E[x] E[y].
std::vector<PlannedNode*> steps_of_variance(const Plan& plan, PlannedNode& difference);

}  // namespace netgraft::precision
