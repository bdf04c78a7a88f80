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
Rewrites gather_rewrites();
Rewrites arithmetic_rewrites();
Rewrites sequence_rewrites();
Rewrites control_flow_rewrites();
Rewrites recurrent_rewrites();
Rewrites transpose_rewrites();
Rewrites linear_rewrites();
Rewrites window_rewrites();
Rewrites activation_rewrites();
Rewrites normalization_rewrites();
Rewrites centred_normalization_rewrites();

/// These run once the layout is chosen, because their results hide what it and the fusions look for.
Rewrites late_transpose_rewrites();
Rewrites late_window_rewrites();

/// The layout pass relies on the rewrites of this name.
inline constexpr const char* kMergeTransposes = "merge-transposes";

}  // namespace netgraft
