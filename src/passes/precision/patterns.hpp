// Kinds of nodes, and small groups of them, that matter to the choice of a precision.
#pragma once

#include "passes/precision/plan.hpp"

namespace netgraft::precision {

/// Its results lie within about plus and minus 1.
bool squashes(const Node& node);
/// Its results can be far larger than its operands.
bool explodes(const Node& node);
/// It squares, exponentiates or sums at length inside, but its results are ordinary.
bool explodes_inside(const Node& node);
bool averages(const Node& node);
/// A loop's running total, which stops growing in 16 bits once its terms are small beside it.
bool accumulates(const PlannedNode& step);
bool is_bias(const Use& use);

const Value* before_rearranging(const Value* value);
/// Whether the two hold the same numbers.
bool are_twins(const Value* a, const Value* b);

}  // namespace netgraft::precision
