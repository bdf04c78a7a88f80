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

bool is_cross_entropy(const proto::NodeDef& node) {
  // The one for sigmoids is spelled out, in a scope of this name.
  return node.op().ends_with("CrossEntropyWithLogits") || ("/" + node.name()).contains("/logistic_loss");
}

/// No value of the network passes through these.
bool passes_no_values(const proto::NodeDef& node) {
  const std::string& op = node.op();
  return op.starts_with("Shape") || op == "Size" || op == "Rank" || op.ends_with("Summary") || writes_variable(node);
}

bool is_activation(const proto::NodeDef& node) {
  return node.op() == "Softmax" || node.op() == "Sigmoid" || node.op() == "Tanh";
}

/// Whether networks end in this operator.
bool may_end_a_network(const proto::NodeDef& node) {
  constexpr auto kLast = std::to_array<std::string_view>(
      {"Add", "AddV2", "BatchMatMul", "BatchMatMulV2", "BiasAdd", "Conv2D", "Conv2DBackpropInput", "DepthToSpace",
       "Elu", "FakeQuantWithMinMaxVars", "Identity", "MatMul", "Relu", "Softplus", "Squeeze"});
  return is_activation(node) || std::ranges::contains(kLast, node.op());
}

/// What a loss or a metric does to a prediction before it meets the labels.
bool prepares_a_loss(const proto::NodeDef& node) {
  constexpr auto kFirstSteps =
      std::to_array<std::string_view>({"ArgMax", "Cast", "ClipByValue", "Greater", "GreaterEqual", "Log", "LogSoftmax",
                                       "Neg", "Reshape", "Round", "TopKV2"});
  return std::ranges::contains(kFirstSteps, node.op());
}

/// With a constant, these keep a logarithm finite, or take a probability's complement.
bool may_guard_a_logarithm(const proto::NodeDef& node) {
  return node.op().starts_with("Add") || node.op() == "Sub" || node.op() == "Maximum" || node.op() == "Minimum";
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
    // An autoencoder has no labels, but it takes the size of a difference after its last layer.
    if (labels.empty()) labels = all([&](int i) { return !reaches_a_layer[i] && !backward[i] && is_error(i); });
    is_loss_ = reached_from(labels, readers_, backward);
    for (const int node : nodes_where(passes_no_values)) is_loss_[node] = false;

    // What leads only to summaries and to updates of moving averages is no part of a network.
    NodeIndices goals = all([&](int i) { return is_loss_[i] || is_differentiated(i, backward); });
    goals.insert(goals.end(), unread.begin(), unread.end());
    const Marks needed = reached_from(goals, sources_, barred);
    const Marks fed = reached_from(inputs, readers_, barred);
    const Marks weighted = reached_from(all([&](int i) { return is_weight(*nodes_[i]); }), readers_, barred);
    for (size_t i = 0; i < nodes_.size(); ++i)
      is_network_.push_back(needed[i] && fed[i] && weighted[i] && !is_loss_[i]);
  }

  NodeIndices ends() const {
    const auto is_network = [&](int node) { return is_network_[node]; };
    return all([&](int i) { return is_network(i) && std::ranges::none_of(readers_[i], is_network); });
  }

  /// The prediction that an end is made from: the first node before it that does more than prepare a loss.
  int without_loss_steps(int end) const {
    bool is_before_logarithm = false;
    for (size_t steps = 0; steps < nodes_.size(); ++steps) {
      const proto::NodeDef& node = *nodes_[end];
      const auto inner =
          sources_[end] | std::views::filter([&](int i) { return is_network_[i]; }) | std::ranges::to<NodeIndices>();
      const bool is_step = prepares_a_loss(node) || (is_before_logarithm && may_guard_a_logarithm(node));
      if (!is_step || inner.size() != 1 || !weights_[end].empty()) break;
      is_before_logarithm = is_before_logarithm || node.op() == "Log";
      end = inner[0];
    }
    return end;
  }

  bool is_compared(int end) const {
    return std::ranges::any_of(readers_[end], [&](int reader) { return is_loss_[reader]; });
  }

  /// Those that come from the one last layer that is compared with labels. Empty if there is none, or more than one.
  NodeIndices ends_of_trained_head(NodeIndices ends) const {
    constexpr size_t kMostEnds = 100;
    const NodeIndices compared = all([&](int node) { return is_network_[node] && is_compared(node); });
    if (ends.size() > kMostEnds || compared.size() > kMostEnds) return {};
    std::set<std::set<int>> heads;
    for (const int node : compared) heads.insert(last_weights(node));
    std::erase_if(ends, [&](int end) { return heads.size() != 1 || last_weights(end) != *heads.begin(); });
    return ends;
  }

  /// A loss adds constants and applies fixed filters, but a last layer has weights.
  bool looks_like_a_prediction(int node) const {
    if (!may_end_a_network(*nodes_[node])) return false;
    for (int i = 0; i < data_input_count(*nodes_[node]); ++i) {
      const proto::NodeDef& source = program_.origin_of({&program_.main(), node}, i).definition();
      if (source.op() == "Const" && !is_weight(source)) return false;
    }
    return true;
  }

  /// Likeliest first: what a loss reads, what ends in an activation, and what was built last.
  NodeIndices candidates(NodeIndices ends) const {
    std::ranges::reverse(ends);
    std::ranges::stable_partition(ends, [&](int end) { return is_compared(end); });
    Marks seen(nodes_.size());
    NodeIndices found;
    const auto add = [&](int node) {
      if (is_network_[node] && !seen[node]) found.push_back(node);
      seen[node] = true;
    };
    for (const int end : ends) add(without_loss_steps(end));
    // Up to the layer before each.
    for (size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows.
      const int node = found[next];
      if (weights_[node].empty() || !may_end_a_network(*nodes_[node])) std::ranges::for_each(sources_[node], add);
    }
    std::ranges::stable_partition(found, [&](int node) { return looks_like_a_prediction(node); });
    std::ranges::stable_partition(found, [&](int node) { return is_activation(*nodes_[node]); });
    return found;
  }

 private:
  /// Freezing leaves a constant in a variable's place, and keeps the node that read it.
  bool is_weight(const proto::NodeDef& node) const {
    return is_variable(node) || (node.op() == "Const" && program_.find(node.name() + "/read").has_value());
  }

  void link(int node) {
    for (int i = 0; i < data_input_count(*nodes_[node]); ++i) {
      const auto source = program_.find(nodes_[node]->input(i));
      if (!source) continue;
      readers_[source->node].push_back(node);
      sources_[node].push_back(source->node);
      Endpoint origin = program_.origin_of({&program_.main(), node}, i);
      if (origin.definition().op() == "ReadVariableOp") origin = program_.origin_of(origin, 0);
      if (is_weight(origin.definition()) && origin.frame == &program_.main()) weights_[node].push_back(origin.node);
    }
  }

  NodeIndices all(const auto& is_wanted) const {
    const auto count = static_cast<int>(nodes_.size());
    return std::views::iota(0, count) | std::views::filter(is_wanted) | std::ranges::to<NodeIndices>();
  }

  NodeIndices nodes_where(Program::NodeTest is_wanted) const {
    return all([&](int i) { return is_wanted(*nodes_[i]); });
  }

  bool is_error(int node) const {
    const auto takes_size = [&](int reader) {
      const std::string& op = nodes_[reader]->op();
      return op == "Abs" || op == "L2Loss" || op == "Pow" || op == "Square";
    };
    return nodes_[node]->op() == "SquaredDifference" ||
           (nodes_[node]->op() == "Sub" && std::ranges::any_of(readers_[node], takes_size));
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
  std::erase_if(ends, [&](int node) {
    const proto::NodeDef& definition = *program.main().body->nodes[node];
    return is_guarded(node) || is_switch(definition) || (is_dataflow(definition, "Exit") && !graph.is_compared(node));
  });
  Predictions found{.candidates = graph.candidates(ends)};
  std::erase_if(found.candidates, is_guarded);
  ends = graph.ends_of_trained_head(ends);

  // Of several tensors of that head, one that nothing reads was made to be fetched, and so was an activation.
  const auto keep_only = [&](const auto& is_wanted) {
    if (std::ranges::any_of(ends, is_wanted)) std::erase_if(ends, std::not_fn(is_wanted));
  };
  for (int& end : ends) end = graph.without_loss_steps(end);
  std::ranges::sort(ends);
  ends.erase(std::ranges::unique(ends).begin(), ends.end());
  keep_only([&](int node) { return std::ranges::binary_search(unread, node); });
  keep_only([&](int node) { return is_activation(*program.main().body->nodes[node]); });
  if (ends.size() == 1 && graph.looks_like_a_prediction(ends[0])) found.certain = ends[0];
  return found;
}

}  // namespace netgraft::tensorflow
