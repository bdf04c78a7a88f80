#pragma once

#include "analysis/fold.hpp"
#include "ir/model.hpp"

namespace netgraft {

struct OptimizeOptions {
  /// Names from pass_names().
  Strings skipped;
  FoldPolicy folding;
};

/// Sorted.
Strings pass_names();

/// Simplifies an inferred model at its own opset, functions too. The interface stays, and a second run changes nothing.
void optimize(Model& model, const OptimizeOptions& options = {});

}  // namespace netgraft
