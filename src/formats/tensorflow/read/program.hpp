// Finds the way through a GraphDef and its functions, as if every call were inlined.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/tensorflow/read/messages.hpp"

namespace netgraft::tensorflow {

namespace proto {
class FunctionDef;
class OpDef;
}  // namespace proto

/// The nodes of the main graph or of one function.
struct Body {
  /// Null for the main graph.
  const proto::FunctionDef* function = nullptr;
  std::vector<const proto::NodeDef*> nodes;
  /// Argument i is ~i.
  std::unordered_map<std::string_view, int> positions;
};

/// A body as one node runs it.
struct Frame {
  const Body* body = nullptr;
  Frame* caller = nullptr;
  const proto::NodeDef* call = nullptr;
  /// The input of the call that is argument 0.
  int first_argument = 0;
  /// A branch, or a loop's condition or body: it is not inlined, so paths end at its arguments.
  bool is_region = false;
  int depth = 0;
  std::map<std::pair<const proto::NodeDef*, std::string>, Frame*> callees;
};

/// An output of a node or, if `node` is ~i, argument i of a region.
struct Endpoint {
  Frame* frame = nullptr;
  int node = 0;
  int output = 0;

  const proto::NodeDef& definition() const { return *frame->body->nodes.at(node); }
  auto operator<=>(const Endpoint&) const = default;
};

class Program {
 public:
  /// Both must outlive it.
  Program(const proto::MetaGraph& meta_graph, const wire::Skeleton& payloads);

  const wire::Skeleton& payloads() const { return payloads_; }
  int producer_version() const { return producer_version_; }
  Frame& main() { return frames_.front(); }

  /// "node" or "node:1" in the main graph, if there is such a node.
  std::optional<Endpoint> find(std::string_view name);
  /// What an edge of `frame` names, taken literally. Throws if there is no such node.
  Endpoint edge(Frame& frame, std::string_view name) const;
  /// One step into a called function or out of it, or past a dataflow node that only passes a value on.
  std::optional<Endpoint> step(Endpoint endpoint);
  /// The node that really computes input `index` of a node, past calls, regions and Identity.
  Endpoint origin_of(Endpoint user, int index);

  /// A new frame in which the node runs the function.
  Frame& region(Endpoint node, const std::string& function);
  std::vector<Endpoint> results_of(Frame& frame) const;

  /// How many outputs the node has, as far as the file tells.
  int output_count(const proto::NodeDef& node) const;

  using NodeTest = bool (*)(const proto::NodeDef&);
  /// The wanted nodes among those that are run for the sake of `roots`, which are in the main graph.
  std::vector<Endpoint> nodes_behind(const std::vector<Endpoint>& roots, NodeTest is_wanted);
  /// Those that have run by the time that `node`, of any frame, starts.
  std::vector<Endpoint> nodes_before(Endpoint node, NodeTest is_wanted);
  /// In the main graph, and in all that it calls.
  std::vector<Endpoint> all_nodes(NodeTest is_wanted);

 private:
  Frame& callee(Endpoint node, const std::string& function);
  const std::string* called_function(const proto::NodeDef& node) const;
  const proto::OpDef* definition_of(const proto::NodeDef& node) const;
  int output_offset(const proto::NodeDef& node, std::string_view output_name) const;
  void collect(Endpoint node, NodeTest is_wanted, std::vector<Endpoint>& found);

  const wire::Skeleton& payloads_;
  int producer_version_;
  Body main_body_;
  std::unordered_map<std::string_view, Body> functions_;
  std::unordered_map<std::string_view, const proto::OpDef*> definitions_;
  std::deque<Frame> frames_;
};

/// Without the control edges, which come last.
int data_input_count(const proto::NodeDef& node);
bool is_variable(const proto::NodeDef& node);
bool writes_variable(const proto::NodeDef& node);
/// Whether the operator is `op`, such as "Merge", or its form for references.
bool is_dataflow(const proto::NodeDef& node, std::string_view op);
bool is_switch(const proto::NodeDef& node);
/// Whether it hands out the batches of an input pipeline.
bool is_dequeue(const proto::NodeDef& node);
bool is_if(const proto::NodeDef& node);
bool is_case(const proto::NodeDef& node);
bool is_while(const proto::NodeDef& node);

}  // namespace netgraft::tensorflow
