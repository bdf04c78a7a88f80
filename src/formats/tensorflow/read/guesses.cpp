#include "formats/tensorflow/read/guesses.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "formats/tensorflow/read/predictions.hpp"
#include "formats/tensorflow/read/schema.pb.h"
#include "formats/tensorflow/read/scopes.hpp"
#include "formats/tensorflow/read/tables.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::tensorflow {
namespace {

using OpSet = std::unordered_set<std::string_view>;

bool could_be_output(const proto::NodeDef& node) {
  static const OpSet idle = {
      "Assert",        "Const", "MergeV2Checkpoints", "NoOp",   "Placeholder",        "PlaceholderWithDefault",
      "PrintV2",       "Save",  "SaveSlices",         "SaveV2", "VarIsInitializedOp", "IsVariableInitialized",
      "ReadVariableOp"};
  const std::string& op = node.op();
  return !idle.contains(op) && !is_switch(node) && !is_dataflow(node, "Exit") && !is_table(node) &&
         !op.starts_with("InitializeTable") && !op.starts_with("LookupTableImport") &&
         !op.starts_with("QueueEnqueue") && !op.starts_with("QueueClose") && op != "MakeIterator" &&
         !op.starts_with("TensorArrayClose") && !is_variable(node) && !writes_variable(node) &&
         !op.ends_with("Summary") && !node.name().starts_with("save/");
}

/// The outputs of the node that can be meant. Its others serve the gradient, or control flow.
int result_count(const Program& program, const proto::NodeDef& node) {
  const bool has_side_results = node.op().starts_with("FusedBatchNorm") || node.op() == "Merge" ||
                                node.op() == "TensorArrayConcatV3" || node.op() == "TensorListConcatV2";
  return has_side_results ? 1 : program.output_count(node);
}

/// In rising order. A control edge reads a node too.
std::vector<int> unread_nodes(Program& program) {
  const auto& nodes = program.main().body->nodes;
  std::vector<bool> is_read(nodes.size());
  for (const proto::NodeDef* node : nodes) {
    for (const std::string& input : node->input()) {
      if (const auto source = program.find(input.starts_with('^') ? input.substr(1) : input))
        is_read[source->node] = true;
    }
  }
  std::vector<int> unread;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    // TensorFlow 1 gives every variable an Identity called "read", needed or not.
    const bool reads_variable = nodes[i]->op() == "Identity" && nodes[i]->name().ends_with("/read");
    if (!is_read[i] && could_be_output(*nodes[i]) && !reads_variable) unread.push_back(i);
  }
  return unread;
}

int certain_prediction(Program& program, const Predictions& predictions) {
  const auto& nodes = program.main().body->nodes;
  constexpr size_t kMostCandidates = 6;
  std::string list;
  for (const int node : predictions.candidates | std::views::take(kMostCandidates)) {
    const auto shape = stated_type(*nodes[node], 0).shape;
    list +=
        fmt::format("\n    '{}' ({}){}", nodes[node]->name(), nodes[node]->op(), shape ? " " + to_string(*shape) : "");
  }
  require(predictions.certain.has_value(),
          "the graph is for training, and it is not clear what its outputs are; name them with --outputs{}",
          list.empty() ? "" : ". The likeliest are" + list);
  log::info(
      "The graph is for training, and what its loss compares with the labels comes from '{}'; --outputs chooses other "
      "tensors",
      nodes[*predictions.certain]->name());
  return *predictions.certain;
}

bool is_random(const Value* value, int depth = 3) {
  const Node* node = value->producer();
  if (node == nullptr || depth == 0) return false;
  return node->op == "RandomUniform" ||
         std::ranges::any_of(node->inputs(), [&](const Value* x) { return is_random(x, depth - 1); });
}

bool is_read_by(const Value& value, std::initializer_list<std::string_view> ops) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) { return std::ranges::contains(ops, use.user->op); });
}

/// Dropout makes a mask of its rate and noise, and scales by the rate as well. Data with noise added does only the
/// first.
bool is_dropout_rate(const Value& value) {
  const auto makes_mask = [](const Use& use) {
    const Node& user = *use.user;
    if (user.inputs().size() != 2 || user.output_count() == 0 || !is_random(user.input(1 - use.index))) return false;
    return user.op == "GreaterEqual" || (user.op.starts_with("Add") && is_read_by(*user.output(), {"Floor"}));
  };
  const auto scales = [](const Use& use) {
    return use.index == 1 && (use.user->op.ends_with("Div") || use.user->op == "Sub");
  };
  return std::ranges::any_of(value.uses(), makes_mask) &&
         (std::ranges::any_of(value.uses(), scales) || is_read_by(value, {"Inv", "Reciprocal"}));
}

/// Whether the operand must have the `rank` of the node's result, since the other ones can't have supplied it.
bool decides_rank(const Use& use, int64_t rank) {
  static const OpSet broadcasting = {"Add", "AddV2", "Mul", "RealDiv", "Sub"};
  if (!broadcasting.contains(use.user->op)) return use.index == 0;
  // A constant for each channel is often given a batch of 1.
  return std::ranges::all_of(use.user->inputs(), [&](const Value* x) {
    return !x->constant || rank == 0 || x->constant->rank() < rank || x->constant->shape()[0] == 1;
  });
}

std::optional<int64_t> rank_from_use(const Value& value, int depth) {
  static const std::unordered_map<std::string_view, int64_t> ranks = {
      {"AvgPool", 4},        {"Conv2D", 4},
      {"Conv3D", 5},         {"DepthwiseConv2dNative", 4},
      {"FusedBatchNorm", 4}, {"FusedBatchNormV3", 4},
      {"MatMul", 2},         {"MaxPool", 4},
      {"ResizeBilinear", 4}, {"ResizeNearestNeighbor", 4}};
  static const OpSet keeping_rank = {"Add",       "AddV2", "BiasAdd", "Cast",    "Identity",
                                     "MirrorPad", "Mul",   "Pad",     "RealDiv", "Sub"};
  if (is_dropout_rate(value)) return 0;
  for (const Use& use : value.uses()) {
    const Node& user = *use.user;
    if (const auto found = ranks.find(user.op); found != ranks.end() && use.index == 0) return found->second;
    const Value* order = user.op == "Transpose" && use.index == 0 ? user.input(1) : nullptr;
    if (order != nullptr && order->constant) return order->constant->count();
    const auto is_other_data = [&](const Value* x) { return x != &value && !x->constant; };
    if (depth == 0 || !keeping_rank.contains(user.op) || std::ranges::any_of(user.inputs(), is_other_data)) continue;
    const auto rank = user.output_count() > 0 ? rank_from_use(*user.output(), depth - 1) : std::nullopt;
    if (rank && decides_rank(use, *rank)) return rank;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Endpoint> guess_outputs(Program& program, Prediction wanted) {
  std::vector<int> ends = unread_nodes(program);
  if (is_training_graph(program)) {
    const Predictions predictions = find_predictions(program, ends);
    const bool is_unclear = !predictions.certain && !predictions.candidates.empty();
    const bool takes_all =
        wanted == Prediction::Candidates || (wanted == Prediction::CertainOrCandidates && is_unclear);
    ends = takes_all ? predictions.candidates : std::vector{certain_prediction(program, predictions)};
  } else if (ends.size() > 1) {
    Scopes scopes(program);
    std::erase_if(ends, [&](int i) { return scopes.of_node({&program.main(), i}) != nullptr; });
  }

  std::vector<Endpoint> outputs;
  for (const int end : ends) {
    for (int output = 0; output < result_count(program, *program.main().body->nodes[end]); ++output)
      outputs.push_back({&program.main(), end, output});
  }
  return outputs;
}

void guess_input_ranks(Graph& graph) {
  for (Value* input : graph.inputs()) {
    const auto rank = input->has_rank() ? std::nullopt : rank_from_use(*input, 6);
    if (!rank) continue;
    log::verbose("The input '{}' has no stated rank, and is used as one of rank {}", input->name, *rank);
    input->type.shape = unknown_shape(*rank);
  }
}

}  // namespace netgraft::tensorflow
