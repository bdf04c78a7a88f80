// The families of rewrites. Each file ends in its table; optimize.cpp joins them.
#pragma once

#include <span>

#include "passes/rewriter.hpp"

namespace netgraft {

using Rewrites = std::span<const Rewrite>;

Rewrites identity_rewrites();
Rewrites no_op_rewrites();
Rewrites cast_rewrites();
Rewrites reshape_rewrites();
Rewrites slice_rewrites();
Rewrites arithmetic_rewrites();
Rewrites sequence_rewrites();
Rewrites control_flow_rewrites();

}  // namespace netgraft
