#include "passes/optimize.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "passes/duplicates.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/shape_arithmetic.hpp"
#include "support/progress.hpp"

namespace netgraft {
namespace {

constexpr const char* kFoldConstants = "fold-constants";
constexpr const char* kMergeNodes = "merge-equal-nodes";
constexpr const char* kMergeConstants = "merge-equal-constants";
constexpr const char* kShapeArithmetic = "shape-arithmetic";
constexpr int kMostRounds = 20;
/// Weights are merged last, because a fusion leaves shared weights alone.
constexpr uint64_t kLargestParameter = 256;

/// Within one node, rewrites are tried in this order.
std::vector<Rewrite> all_rewrites() {
  std::vector<Rewrite> rewrites;
  for (const Rewrites family : {
           identity_rewrites(),
           no_op_rewrites(),
           cast_rewrites(),
           reshape_rewrites(),
           slice_rewrites(),
           arithmetic_rewrites(),
           sequence_rewrites(),
           control_flow_rewrites(),
       }) {
    rewrites.insert(rewrites.end(), family.begin(), family.end());
  }
  return rewrites;
}

class Optimizer {
 public:
  explicit Optimizer(const OptimizeOptions& options)
      : options_(options), settings_{all_rewrites(), wants(kFoldConstants), options.folding} {
    std::erase_if(settings_.rewrites, [&](const Rewrite& rewrite) { return !wants(rewrite.name); });
  }

  void run(Graph& graph, int opset) const {
    erase_dead_code(graph);
    settle(graph, opset, kLargestParameter);
    if (merge(graph, UINT64_MAX)) settle(graph, opset, UINT64_MAX);
  }

 private:
  bool wants(std::string_view pass) const { return !std::ranges::contains(options_.skipped, pass); }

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
};

}  // namespace

Strings pass_names() {
  Strings names{kFoldConstants, kMergeNodes, kMergeConstants, kShapeArithmetic};
  for (const Rewrite& rewrite : all_rewrites()) names.emplace_back(rewrite.name);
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
