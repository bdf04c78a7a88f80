#include "passes/optimize.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "passes/duplicates.hpp"
#include "passes/layout.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/shape_arithmetic.hpp"
#include "support/progress.hpp"

namespace netgraft {
namespace {

constexpr const char* kFoldConstants = "fold-constants";
constexpr const char* kMergeNodes = "merge-equal-nodes";
constexpr const char* kMergeConstants = "merge-equal-constants";
constexpr const char* kShapeArithmetic = "shape-arithmetic";
constexpr const char* kLayout = "layout";
constexpr int kMostRounds = 20;
/// Weights are merged last, because a fusion leaves shared weights alone.
constexpr uint64_t kLargestParameter = 256;

std::vector<Rewrite> joined(std::initializer_list<Rewrites> families) {
  std::vector<Rewrite> rewrites;
  for (const Rewrites family : families) rewrites.insert(rewrites.end(), family.begin(), family.end());
  return rewrites;
}

/// Within one node, rewrites are tried in this order.
std::vector<Rewrite> early_rewrites() {
  return joined({
      identity_rewrites(),
      no_op_rewrites(),
      cast_rewrites(),
      transpose_rewrites(),
      window_rewrites(),
      linear_rewrites(),
      activation_rewrites(),
      normalization_rewrites(),
      reshape_rewrites(),
      slice_rewrites(),
      arithmetic_rewrites(),
      sequence_rewrites(),
      control_flow_rewrites(),
  });
}

std::vector<Rewrite> late_rewrites() { return joined({late_transpose_rewrites(), late_window_rewrites()}); }

class Optimizer {
 public:
  explicit Optimizer(const OptimizeOptions& options)
      : options_(options), settings_(settings_for(early_rewrites())), late_settings_(settings_for(late_rewrites())) {}

  void run(Graph& graph, int opset) const {
    erase_dead_code(graph);
    settle(graph, opset, kLargestParameter);
    const bool lays_out = wants(kLayout) && wants(kMergeTransposes);
    uint64_t largest_constant = kLargestParameter;
    for (int round = 0; round < kMostRounds; ++round) {
      if (!(lays_out && choose_layouts(graph, opset)) && !apply_rewrites(graph, opset, late_settings_)) {
        if (std::exchange(largest_constant, UINT64_MAX) == UINT64_MAX || !merge(graph, largest_constant)) break;
      }
      settle(graph, opset, largest_constant);
    }
  }

 private:
  bool wants(std::string_view pass) const { return !std::ranges::contains(options_.skipped, pass); }

  RewriteSettings settings_for(std::vector<Rewrite> rewrites) const {
    std::erase_if(rewrites, [&](const Rewrite& rewrite) { return !wants(rewrite.name); });
    return {std::move(rewrites), wants(kFoldConstants), options_.folding};
  }

  bool merge(Graph& graph, uint64_t largest_constant) const {
    if (wants(kMergeConstants)) merge_equal_constants(graph, largest_constant);
    return wants(kMergeNodes) && merge_equal_nodes(graph);
  }

  void settle(Graph& graph, int opset, uint64_t largest_constant) const {
    for (int round = 0; round < kMostRounds; ++round) {
      apply_rewrites(graph, opset, settings_);
      const bool rebuilt = wants(kShapeArithmetic) && rebuild_shape_arithmetic(graph, opset);
      if (!merge(graph, largest_constant) && !rebuilt) break;
    }
  }

  const OptimizeOptions& options_;
  RewriteSettings settings_;
  RewriteSettings late_settings_;
};

}  // namespace

Strings pass_names() {
  Strings names{kFoldConstants, kMergeNodes, kMergeConstants, kShapeArithmetic, kLayout};
  for (const Rewrite& rewrite : joined({early_rewrites(), late_rewrites()})) names.emplace_back(rewrite.name);
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

void optimize(Model& model, const OptimizeOptions& options) {
  const Progress progress("Simplifying");
  const Optimizer optimizer(options);
  optimizer.run(*model.graph, model.opset());
  for (const Function& function : model.functions) optimizer.run(*function.body, function.opsets.version());
}

}  // namespace netgraft
