// How big a model is, and how much work one run takes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/model.hpp"

namespace netgraft {

/// Counts that need no types, so they serve source graphs too. Regions and function bodies count once each.
struct Contents {
  /// Commonest first.
  std::vector<std::pair<std::string, int64_t>> operators;
  int64_t nodes = 0;
  /// Of initializers and Constant nodes. Weights that were stripped or not opened count as if they were there.
  int64_t parameters = 0;
  uint64_t weight_bytes = 0;
};
Contents count_contents(const Model& model);

/// The multiply-adds of convolutions, matrix products, recurrences and attention. An If counts as its dearer branch.
struct Work {
  /// It may depend on the sizes of inputs.
  Dim multiply_adds;
  /// Whether open sizes on the first axis of inputs were taken as 1.
  bool per_sample = false;
  /// Nodes whose share is missing: unknown operators, shapes that depend on data, loops of unknown length.
  Strings uncounted;
};
/// For an ONNX model, inferred or not. Throws if its shapes contradict one another.
Work count_work(const Model& model);

inline constexpr int kAssumedSize = 128;
/// For each node of the main graph, at a batch size of 1 and with other dynamic dimensions at kAssumedSize.
Reals estimate_work_by_node(const Model& model);

}  // namespace netgraft
