#pragma once

#include "analysis/fold.hpp"
#include "ir/model.hpp"

namespace netgraft {

struct OptimizeOptions {
  /// Names from pass_names().
  Strings skipped;
  FoldPolicy folding;
  /// Whether types are worked out anew from the simpler graph, as a second run on the written file would. That can
  /// allow more, but loses the types that only a translator knew.
  bool infer_afresh = false;
  /// Whether a layer norm is fused even if its rows may have a large mean, by centring them first. That corrects the
  /// rounding of the mean, so results move by more than their own roundings.
  bool centres_norms = false;
};

/// Sorted.
Strings pass_names();

/// Simplifies an inferred model at its own opset, functions too. The interface stays, and a second run changes nothing.
void optimize(Model& model, const OptimizeOptions& options = {});

}  // namespace netgraft
