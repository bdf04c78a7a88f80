#include "formats/tensorflow/read/predictions.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>
#include <set>

#include "formats/tensorflow/read/schema.pb.h"
#include "formats/tensorflow/read/scopes.hpp"

namespace netgraft::tensorflow {
namespace {

using NodeIndices = std::vector<int>;
using Marks = std::vector<bool>;

bool is_feed(const proto::NodeDef& node) { return node.op() == "Placeholder" || is_dequeue(node); }

bool is_gradient(const proto::NodeDef& node) {
  return node.name().starts_with("gradients") || node.name().contains("/gradients");
}

bool is_cross_entropy(const proto::NodeDef& node) { return node.op().ends_with("CrossEntropyWithLogits"); }

/// No value of the network passes through these.
bool passes_no_values(const proto::NodeDef& node) {
  const std::string& op = node.op();
  return op.starts_with("Shape") || op == "Size" || op == "Rank" || op.ends_with("Summary") || writes_variable(node);
}

bool is_activation(const proto::NodeDef& node) {
  return node.op() == "Softmax" || node.op() == "Sigmoid" || node.op() == "Tanh";
}

/// Whether networks end in this operator. Others, such as Log and Reshape, are more often the first step of a loss.
bool may_end_a_network(const proto::NodeDef& node) {
  constexpr auto kLast = std::to_array<std::string_view>({"Add", "AddV2", "BiasAdd", "Conv2D", "Identity", "MatMul"});
  return is_activation(node) || std::ranges::contains(kLast, node.op());
}

/// Along `edges`, which lead to readers or to sources.
Marks reached_from(NodeIndices waiting, const std::vector<NodeIndices>& edges, const Marks& barred) {
  Marks reached(edges.size());
  while (!waiting.empty()) {
    const int node = waiting.back();
    waiting.pop_back();
    if (reached[node] || barred[node]) continue;
    reached[node] = true;
    waiting.insert(waiting.end(), edges[node].begin(), edges[node].end());
  }
  return reached;
}

/// Divides the main graph into the networks, which follow from inputs and weights, and the losses, which need labels.
class TrainingGraph {
 public:
  TrainingGraph(Program& program, const NodeIndices& unread)
      : program_(program),
        nodes_(program.main().body->nodes),
        readers_(nodes_.size()),
        sources_(nodes_.size()),
        weights_(nodes_.size()) {
    for (int i = 0; i < std::ssize(nodes_); ++i) link(i);
    const Marks backward = reached_from(nodes_where(is_gradient), readers_, Marks(nodes_.size()));
    Marks barred = backward;
    for (const int node : nodes_where(passes_no_values)) barred[node] = true;

    // A feed that reaches no layer holds labels.
    const Marks reaches_a_layer = reached_from(all([&](int i) { return !weights_[i].empty(); }), sources_, barred);
    NodeIndices inputs;
    NodeIndices labels;
    for (const int feed : nodes_where(is_feed)) {
      if (reaches_a_layer[feed]) {
        inputs.push_back(feed);
      } else {
        labels.push_back(feed);
      }
    }
    std::ranges::copy(nodes_where(is_cross_entropy), std::back_inserter(labels));
    is_loss_ = reached_from(labels, readers_, backward);
    for (const int node : nodes_where(passes_no_values)) is_loss_[node] = false;

    // What leads only to summaries and to updates of moving averages is no part of a network.
    NodeIndices goals = all([&](int i) { return is_loss_[i] || is_differentiated(i, backward); });
    goals.insert(goals.end(), unread.begin(), unread.end());
    const Marks needed = reached_from(goals, sources_, barred);
    const Marks fed = reached_from(inputs, readers_, barred);
    const Marks weighted = reached_from(nodes_where(is_variable), readers_, barred);
    for (size_t i = 0; i < nodes_.size(); ++i)
      is_network_.push_back(needed[i] && fed[i] && weighted[i] && !is_loss_[i]);
  }

  NodeIndices ends() const {
    const auto is_network = [&](int node) { return is_network_[node]; };
    return all([&](int i) { return is_network(i) && std::ranges::none_of(readers_[i], is_network); });
  }

  /// Whether all of `ends` come from one last layer, and a loss compares one of them with labels.
  bool has_one_head(const NodeIndices& ends) const {
    constexpr size_t kMostEnds = 100;
    if (ends.empty() || ends.size() > kMostEnds) return false;
    const std::set<int> head = last_weights(ends[0]);
    const auto is_compared = [&](int end) {
      return std::ranges::any_of(readers_[end], [&](int reader) { return is_loss_[reader]; });
    };
    return std::ranges::any_of(ends, is_compared) &&
           std::ranges::all_of(ends, [&](int end) { return last_weights(end) == head; });
  }

  /// A loss adds constants and applies fixed filters, but a last layer has weights.
  bool looks_like_a_prediction(int node) const {
    if (!may_end_a_network(*nodes_[node])) return false;
    for (int i = 0; i < data_input_count(*nodes_[node]); ++i) {
      if (program_.origin_of({&program_.main(), node}, i).definition().op() == "Const") return false;
    }
    return true;
  }

  /// The ends, and what lies between each of them and the layer before it.
  NodeIndices candidates(const NodeIndices& ends) const {
    Marks seen(nodes_.size());
    NodeIndices found = ends;
    for (const int end : ends) seen[end] = true;
    for (size_t next = 0; next < found.size(); ++next) {
      const int node = found[next];
      if (!weights_[node].empty() && may_end_a_network(*nodes_[node])) continue;
      for (const int source : sources_[node]) {
        if (!is_network_[source] || seen[source]) continue;
        seen[source] = true;
        found.push_back(source);
      }
    }
    std::ranges::stable_partition(found, [&](int node) { return looks_like_a_prediction(node); });
    std::ranges::stable_partition(found, [&](int node) { return is_activation(*nodes_[node]); });
    return found;
  }

 private:
  void link(int node) {
    for (int i = 0; i < data_input_count(*nodes_[node]); ++i) {
      const auto source = program_.find(nodes_[node]->input(i));
      if (!source) continue;
      readers_[source->node].push_back(node);
      sources_[node].push_back(source->node);
      Endpoint origin = program_.origin_of({&program_.main(), node}, i);
      if (origin.definition().op() == "ReadVariableOp") origin = program_.origin_of(origin, 0);
      if (is_variable(origin.definition()) && origin.frame == &program_.main()) weights_[node].push_back(origin.node);
    }
  }

  NodeIndices all(const auto& is_wanted) const {
    const auto count = static_cast<int>(nodes_.size());
    return std::views::iota(0, count) | std::views::filter(is_wanted) | std::ranges::to<NodeIndices>();
  }

  NodeIndices nodes_where(Program::NodeTest is_wanted) const {
    return all([&](int i) { return is_wanted(*nodes_[i]); });
  }

  /// This finds a loss that has no labels.
  bool is_differentiated(int node, const Marks& backward) const {
    return !backward[node] && std::ranges::any_of(readers_[node], [&](int i) { return is_gradient(*nodes_[i]); });
  }

  /// The variables that the layers nearest to `end` read. Towers that share their weights have the same.
  std::set<int> last_weights(int end) const {
    std::set<int> weights;
    std::set<int> seen;
    for (NodeIndices waiting{end}; !waiting.empty();) {
      const int node = waiting.back();
      waiting.pop_back();
      if (!is_network_[node] || !seen.insert(node).second) continue;
      weights.insert(weights_[node].begin(), weights_[node].end());
      if (weights_[node].empty()) waiting.insert(waiting.end(), sources_[node].begin(), sources_[node].end());
    }
    return weights;
  }

  Program& program_;
  const std::vector<const proto::NodeDef*>& nodes_;
  std::vector<NodeIndices> readers_;
  std::vector<NodeIndices> sources_;
  /// The variables that each node reads.
  std::vector<NodeIndices> weights_;
  Marks is_loss_;
  Marks is_network_;
};

}  // namespace

bool is_training_graph(Program& program) {
  bool has_gradients = false;
  bool has_writes = false;
  for (const proto::NodeDef* node : program.main().body->nodes) {
    if (writes_variable(*node) && node->op().contains("Apply")) return true;
    has_gradients = has_gradients || is_gradient(*node);
    has_writes = has_writes || writes_variable(*node);
  }
  return has_gradients && has_writes;
}

Predictions find_predictions(Program& program, const std::vector<int>& unread) {
  const TrainingGraph graph(program, unread);
  Scopes scopes(program);
  const auto is_guarded = [&](int node) { return scopes.of_node({&program.main(), node}) != nullptr; };
  NodeIndices ends = graph.ends();
  std::erase_if(ends, [&](int node) { return is_guarded(node) || is_switch(*program.main().body->nodes[node]); });
  Predictions found{.candidates = graph.candidates(ends)};
  std::erase_if(found.candidates, is_guarded);
  if (!graph.has_one_head(ends)) return found;

  // A tensor that nothing reads was made to be fetched.
  const auto is_unread = [&](int node) { return std::ranges::binary_search(unread, node); };
  if (ends.size() > 1) std::erase_if(ends, std::not_fn(is_unread));
  if (ends.size() == 1 && graph.looks_like_a_prediction(ends[0])) found.certain = ends[0];
  return found;
}

}  // namespace netgraft::tensorflow
