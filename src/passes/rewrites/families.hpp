// The families of rewrites. Each file ends in its table; optimize.cpp joins them.
#pragma once

#include <span>

#include "passes/rewriter.hpp"

namespace netgraft {

using Rewrites = std::span<const Rewrite>;

Rewrites identity_rewrites();

}  // namespace netgraft
