#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft {

struct FoldPolicy {
  /// How much larger than its operands a result may be.
  uint64_t most_growth = 2 << 20;
  uint64_t largest_result = UINT64_MAX;
  /// Whether results that follow from shapes alone are folded.
  bool fold_shapes = true;
};

/// The outputs of an inferred node, if they are the same on every run and worth storing; otherwise none.
/// Random operators, quantisation, and a copy of weights that must stay as well are left alone.
std::vector<Tensor> fold(const Node& node, int opset, const FoldPolicy& policy = {});

}  // namespace netgraft
