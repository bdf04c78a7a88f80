#include "passes/known_ranks.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "analysis/infer.hpp"
#include "analysis/traits.hpp"
#include "ir/copy_model.hpp"
#include "ir/edit.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

bool leaves_rank_open(const Node* node) {
  return node->is("If") &&
         std::ranges::any_of(node->outputs(), [](const Value* y) { return y->type.is_tensor() && !y->has_rank(); });
}

Graph& branch_of(const Node& choice, bool condition) {
  return choice.region(condition ? "then_branch" : "else_branch");
}

void report_kept_branch(const Node& choice, bool condition) {
  log::info("The model fails after the {} branch of {}, so only the other is kept", condition ? "else" : "then",
            choice.describe());
}

using Positions = std::unordered_map<const Node*, size_t>;

/// The first `most` nodes of the main graph that depend on `source`, in order.
std::vector<const Node*> nearest_dependents(const Node& source, const Positions& positions, size_t most) {
  std::vector<const Node*> found;
  std::map<size_t, const Node*> waiting;
  for (const Node* latest = &source; found.size() < most;) {
    for (const Value* output : latest->outputs()) {
      for (const Use& use : output->uses()) {
        const Node* reader = use.user;
        while (reader->graph().parent() != nullptr) reader = reader->graph().parent();
        if (!reader->is_return()) waiting.emplace(positions.at(reader), reader);
      }
    }
    if (waiting.empty()) break;
    latest = found.emplace_back(waiting.begin()->second);
    waiting.erase(waiting.begin());
  }
  return found;
}

/// Whether inference accepts the `dependents` of an If when they get the results of one branch.
bool accepts_branch(const Model& model, const Node& choice, bool condition,
                    const std::vector<const Node*>& dependents) {
  Graph trial;
  ValueMap map;
  const auto stand_in_for = [&](const Value* value) {
    Value* input = trial.add_input("", value->type);
    input->constant = value->constant;
    input->elements = value->elements;
    return input;
  };
  for (const Value* output : choice.outputs())
    map[output] = stand_in_for(branch_of(choice, condition).outputs()[output->index()]);
  for (const Node* node : dependents) {
    for (const Values& operands : {node->inputs(), node->captures()}) {
      for (const Value* operand : operands) {
        if (operand != nullptr && !map.contains(operand)) map[operand] = stand_in_for(operand);
      }
    }
    clone_node(*node, trial, nullptr, map);
  }
  try {
    infer_graph(trial, model.opset(), &model);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// The only condition with which the model goes on. The search costs as much as the way to the node that tells.
std::optional<bool> only_working_condition(const Model& model, const Node& choice, const Positions& positions) {
  for (size_t most = 2;; most *= 4) {
    const std::vector<const Node*> dependents = nearest_dependents(choice, positions, most);
    const bool if_true = accepts_branch(model, choice, true, dependents);
    const bool if_false = accepts_branch(model, choice, false, dependents);
    if (if_true != if_false) return if_true;
    if (!if_true || dependents.size() < most) return std::nullopt;
  }
}

void replace_by_branch(Node& choice, bool condition) {
  Graph& branch = branch_of(choice, condition);
  choice.graph().absorb(branch, &choice);
  for (Value* output : choice.outputs()) output->replace_uses_with(branch.outputs()[output->index()]);
  choice.graph().erase(choice);
}

void add_new_ranks(Node& node, const Model& model) {
  if (node.is("If")) {
    for (const Region& region : node.regions()) infer_graph(*region.graph, model.opset(), &model);
  }
  in_context([&] { return node.describe(); }, [&] { infer_node(node, model.opset()); });
}

/// PyTorch exports squeeze(axis) as an If, though the layers after it mostly take only one of the two ranks. This
/// settles such Ifs in one walk, up to the first for which inference doesn't tell.
bool drop_branches_that_inference_refuses(Model& model, const OptimizeOptions& options) {
  const std::vector<Node*> nodes = model.graph->nodes();
  if (std::ranges::none_of(nodes, leaves_rank_open)) return false;
  Positions positions;
  for (const Node* node : nodes) positions.emplace(node, positions.size());
  bool has_changed = false;
  for (Node* node : nodes) {
    if (has_changed) add_new_ranks(*node, model);
    if (!leaves_rank_open(node)) continue;
    const std::optional<Tensor> known = node->required_input(0)->known_content();
    const bool is_known = known && known->count() == 1;
    const auto condition = is_known ? known->reals()[0] != 0 : only_working_condition(model, *node, positions);
    if (!condition) break;
    if (!is_known) report_kept_branch(*node, *condition);
    replace_by_branch(*node, *condition);
    has_changed = true;
  }
  if (!has_changed) return false;
  erase_dead_code(*model.graph);
  optimize(model, options);
  infer_model(model);
  return true;
}

/// The model as it runs when the If at `position` takes that branch, unless what follows can't take its results.
std::optional<Model> with_branch_taken(const Model& model, size_t position, bool condition,
                                       const OptimizeOptions& options) {
  Model trial = copy_model(model);
  trial.graph->nodes()[position]->set_input(0,
                                            trial.graph->add_constant(Tensor::scalar(DType::Bool, condition ? 1 : 0)));
  try {
    optimize(trial, options);
    infer_model(trial);
    return trial;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// For an If whose failure shows only once the whole model is simplified.
bool drop_failing_branch(Model& model, const OptimizeOptions& options) {
  const std::vector<Node*> nodes = model.graph->nodes();
  const auto open = std::ranges::find_if(nodes, leaves_rank_open);
  if (open == nodes.end()) return false;
  auto if_true = with_branch_taken(model, open - nodes.begin(), true, options);
  auto if_false = with_branch_taken(model, open - nodes.begin(), false, options);
  if (if_true.has_value() == if_false.has_value()) return false;
  report_kept_branch(**open, if_true.has_value());
  model = std::move(if_true ? *if_true : *if_false);
  return true;
}

/// Element-wise work is the same at any rank.
void declare_vectors(Model& model) {
  const auto ignores_rank = [](const Node* node) {
    return is_elementwise(*node) &&
           std::ranges::all_of(node->inputs(), [](const Value* x) { return !x || !x->has_rank() || x->rank() <= 1; });
  };
  if (!std::ranges::all_of(model.graph->nodes(), ignores_rank)) return;
  if (std::ranges::all_of(model.graph->inputs(), &Value::has_rank)) return;
  for (Value* input : model.graph->inputs()) {
    if (input->has_rank()) continue;
    log::warning("The rank of the input '{}' is unknown, so it is declared a vector; --input-shapes gives it a shape",
                 input->name);
    input->type.shape = unknown_shape(1);
  }
  infer_model(model);
}

}  // namespace

void settle_ranks(Model& model, const OptimizeOptions& options) {
  declare_vectors(model);
  // Each step removes an If, unless the user has skipped that pass.
  for (size_t steps = model.graph->all_nodes().size(); steps > 0; --steps) {
    if (!drop_branches_that_inference_refuses(model, options) && !drop_failing_branch(model, options)) return;
  }
}

}  // namespace netgraft
