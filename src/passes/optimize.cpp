#include "passes/optimize.hpp"

#include <algorithm>
#include <unordered_set>

#include "analysis/claims.hpp"
#include "analysis/infer.hpp"
#include "analysis/rounding.hpp"
#include "ir/edit.hpp"
#include "ir/function_index.hpp"
#include "passes/call_sites.hpp"
#include "passes/duplicates.hpp"
#include "passes/layout.hpp"
#include "passes/listed_weights.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/shape_arithmetic.hpp"
#include "passes/transformer/fusion.hpp"
#include "support/progress.hpp"

namespace netgraft {
namespace {

constexpr const char* kFoldConstants = "fold-constants";
constexpr const char* kMergeNodes = "merge-equal-nodes";
constexpr const char* kMergeConstants = "merge-equal-constants";
constexpr const char* kShapeArithmetic = "shape-arithmetic";
constexpr const char* kLayout = "layout";
constexpr const char* kListedWeights = "listed-weights";
constexpr int kMostRounds = 20;
/// Weights are merged last, because a fusion leaves shared weights alone.
constexpr uint64_t kLargestParameter = 256;

std::vector<Rewrite> joined(std::initializer_list<Rewrites> families) {
  std::vector<Rewrite> rewrites;
  for (const Rewrites family : families) rewrites.insert(rewrites.end(), family.begin(), family.end());
  return rewrites;
}

/// Within one node, rewrites are tried in this order.
std::vector<Rewrite> early_rewrites(bool centres_norms) {
  return joined({
      identity_rewrites(),
      no_op_rewrites(),
      cast_rewrites(),
      transpose_rewrites(),
      window_rewrites(),
      linear_rewrites(),
      activation_rewrites(),
      centres_norms ? centred_normalization_rewrites() : normalization_rewrites(),
      reshape_rewrites(),
      slice_rewrites(),
      gather_rewrites(),
      arithmetic_rewrites(),
      sequence_rewrites(),
      control_flow_rewrites(),
      recurrent_rewrites(),
  });
}

std::vector<Rewrite> late_rewrites() { return joined({late_transpose_rewrites(), late_window_rewrites()}); }

class Optimizer {
 public:
  explicit Optimizer(const OptimizeOptions& options)
      : options_(options),
        settings_(settings_for(early_rewrites(options.centres_norms))),
        late_settings_(settings_for(late_rewrites())) {}

  /// Returns whether anything changed.
  bool run(Model& model) {
    changed_ = false;
    if (wants(kListedWeights) && lists_weights_by_habit(model)) freeze_listed_weights(*model.graph);
    const FunctionIndex functions(model);
    // Callers come first, and tell which functions' results must keep their last bits.
    std::unordered_set<const Function*> sensitive;
    const auto simplify = [&](Graph& graph, int opset, bool has_sensitive_outputs) {
      settings_.has_sensitive_outputs = late_settings_.has_sensitive_outputs = has_sensitive_outputs;
      run(graph, opset);
      if (model.functions.empty()) return;
      const Sensitivity sensitivity(graph, has_sensitive_outputs);
      const auto may_move = [&](const Value* result) { return sensitivity.may_move(result); };
      for (const Node* node : graph.all_nodes()) {
        if (!node->is_standard() && !std::ranges::all_of(node->outputs(), may_move))
          sensitive.insert(functions.callee(*node));
      }
    };
    simplify(*model.graph, model.opset(), false);
    for_each_typed_function(model, [&](const Function& function) {
      simplify(*function.body, function.opsets.version(), sensitive.contains(&function));
    });
    return changed_;
  }

 private:
  void run(Graph& graph, int opset) {
    erase_dead_code(graph);
    settle(graph, opset, kLargestParameter);
    const bool lays_out = wants(kLayout) && wants(kMergeTransposes);
    uint64_t largest_constant = kLargestParameter;
    for (int round = 0; round < kMostRounds; ++round) {
      if (!(lays_out && choose_layouts(graph, opset)) && !apply_rewrites(graph, opset, late_settings_)) {
        if (largest_constant == UINT64_MAX) return;
        largest_constant = UINT64_MAX;
        if (!merge(graph, largest_constant)) return;
      }
      changed_ = true;
      settle(graph, opset, largest_constant);
    }
    warn_of_unsettled_graph();
  }

  bool wants(std::string_view pass) const { return !std::ranges::contains(options_.skipped, pass); }

  RewriteSettings settings_for(std::vector<Rewrite> rewrites) const {
    std::erase_if(rewrites, [&](const Rewrite& rewrite) { return !wants(rewrite.name); });
    return {std::move(rewrites), wants(kFoldConstants), options_.folding};
  }

  bool merge(Graph& graph, uint64_t largest_constant) const {
    if (wants(kMergeConstants)) merge_equal_constants(graph, largest_constant);
    return wants(kMergeNodes) && merge_equal_nodes(graph);
  }

  void settle(Graph& graph, int opset, uint64_t largest_constant) {
    for (int round = 0; round < kMostRounds; ++round) {
      changed_ = apply_rewrites(graph, opset, settings_) || changed_;
      const bool rebuilt = wants(kShapeArithmetic) && rebuild_shape_arithmetic(graph, opset);
      if (!merge(graph, largest_constant) && !rebuilt) return;
      changed_ = true;
    }
    warn_of_unsettled_graph();
  }

  const OptimizeOptions& options_;
  RewriteSettings settings_;
  RewriteSettings late_settings_;
  bool changed_ = false;
};

/// All that inference has found out in the main graph and its regions, as one list.
std::vector<Dim> inferred_facts(const Graph& graph) {
  std::vector<Dim> facts;
  const auto add = [&](const std::optional<std::vector<Dim>>& dims) {
    facts.emplace_back(dims ? std::ssize(*dims) : -1);
    if (dims) facts.insert(facts.end(), dims->begin(), dims->end());
  };
  for (const Node* node : graph.all_nodes()) {
    for (const Value* value : node->outputs()) {
      facts.emplace_back(std::to_underlying(value->dtype()));
      add(value->type.shape);
      add(value->elements);
    }
  }
  return facts;
}

}  // namespace

Strings pass_names() {
  Strings names{kFoldConstants, kMergeNodes,    kMergeConstants, kShapeArithmetic,
                kLayout,        kListedWeights, kFuseTransformer};
  for (const Rewrite& rewrite : joined({early_rewrites(false), late_rewrites()})) names.emplace_back(rewrite.name);
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

void optimize(Model& model, const OptimizeOptions& options) {
  const Progress progress("Simplifying");
  Optimizer optimizer(options);
  for (int round = 0; optimizer.run(model) && options.infer_afresh; ++round) {
    if (round == kMostRounds) return warn_of_unsettled_graph();
    const std::vector<Dim> known = inferred_facts(*model.graph);
    infer_model(model);
    // Inputs that met only inside a branch may now meet outside it.
    infer_without_claims(model);
    if (model.functions.empty() && inferred_facts(*model.graph) == known) return;
  }
}

}  // namespace netgraft
