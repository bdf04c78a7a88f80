#include "frameworks/tensorflow/guesses.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "frameworks/tensorflow/output_names.hpp"
#include "frameworks/tensorflow/schema.pb.h"
#include "support/log.hpp"

namespace netgraft::tensorflow {
namespace {

using OpSet = std::unordered_set<std::string_view>;

bool could_be_output(const proto::NodeDef& node) {
  static const OpSet idle = {
      "Assert",        "Const", "MergeV2Checkpoints", "NoOp",   "Placeholder",        "PlaceholderWithDefault",
      "PrintV2",       "Save",  "SaveSlices",         "SaveV2", "VarIsInitializedOp", "IsVariableInitialized",
      "ReadVariableOp"};
  const std::string& op = node.op();
  return !idle.contains(op) && !is_variable(node) && !writes_variable(node) && !op.ends_with("Summary") &&
         !node.name().starts_with("save/");
}

int64_t result_count(const proto::NodeDef& node) {
  if (node.op().starts_with("FusedBatchNorm")) return 1;
  if (const auto names = output_names(node.op()); !names.empty()) return std::ssize(names);
  for (const char* name : {"Tout", "T"}) {
    const proto::AttrValue* types = find_attribute(node, name);
    if (types != nullptr && types->has_list()) return types->list().type_size();
  }
  const proto::AttrValue* parts = find_attribute(node, node.op() == "Unpack" ? "num" : "num_split");
  return parts != nullptr ? std::min<int64_t>(parts->i(), 1 << 16) : 1;
}

bool is_random(const Value* value, int depth = 3) {
  const Node* node = value->producer();
  if (node == nullptr || depth == 0) return false;
  return node->op == "RandomUniform" ||
         std::ranges::any_of(node->inputs(), [&](const Value* x) { return is_random(x, depth - 1); });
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
  for (const auto& [user, index] : value.uses()) {
    // Dropout compares its rate with noise.
    if (user->inputs().size() == 2 && is_random(user->input(1 - index))) return 0;
  }
  for (const auto& [user, index] : value.uses()) {
    if (const auto found = ranks.find(user->op); found != ranks.end() && index == 0) return found->second;
    const auto is_other_data = [&](const Value* x) { return x != &value && !x->constant; };
    if (depth == 0 || !keeping_rank.contains(user->op) || std::ranges::any_of(user->inputs(), is_other_data)) continue;
    if (const auto rank = user->output_count() > 0 ? rank_from_use(*user->output(), depth - 1) : std::nullopt)
      return rank;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Endpoint> guess_outputs(Program& program) {
  const auto& nodes = program.main().body->nodes;
  std::vector<bool> read(nodes.size());
  for (const proto::NodeDef* node : nodes) {
    for (const std::string& input : node->input()) {
      if (const auto source = program.find(input.starts_with('^') ? input.substr(1) : input)) read[source->node] = true;
    }
  }
  std::vector<Endpoint> outputs;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (read[i] || !could_be_output(*nodes[i])) continue;
    // TensorFlow 1 gives every variable an Identity called "read", needed or not.
    if (nodes[i]->op() == "Identity" && nodes[i]->name().ends_with("/read")) continue;
    for (int output = 0; output < result_count(*nodes[i]); ++output) outputs.push_back({&program.main(), i, output});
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
