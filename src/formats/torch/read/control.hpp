// Branches and loops of the program. Their bodies act on the heap, and may be run several times.
#pragma once

#include "formats/torch/read/machine.hpp"

namespace netgraft::torch {

using Action = std::function<void()>;

/// Runs one action if the condition is known, and otherwise emits an If. A branch that raises is left out.
void branch(Machine& machine, const Datum& condition, const Action& if_true, const Action& if_false);
/// Runs `body` as long as the condition is known to hold, and emits a Loop from where it isn't known.
void repeat_while(Machine& machine, const std::function<Datum()>& condition, const Action& body);
/// `body` gets the number of the iteration. A known count is unrolled, unless it is large.
void repeat(Machine& machine, const Datum& count, const std::function<void(const Datum&)>& body);

}  // namespace netgraft::torch
