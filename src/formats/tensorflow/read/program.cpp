#include "formats/tensorflow/read/program.hpp"

#include <algorithm>

#include "formats/tensorflow/read/output_names.hpp"
#include "formats/tensorflow/read/schema.pb.h"
#include "platform/error.hpp"
#include "support/limits.hpp"
#include "support/text.hpp"

namespace netgraft::tensorflow {
namespace {

constexpr int kDeepestCall = 100;
/// Functions that each call the next twice would otherwise take for ever to inline.
constexpr size_t kMostCalls = 1'000'000;
constexpr int kMostOutputs = 1 << 16;

void index_nodes(const google::protobuf::RepeatedPtrField<proto::NodeDef>& nodes, Body& body) {
  body.positions.reserve(nodes.size());
  for (const proto::NodeDef& node : nodes) {
    require(body.positions.emplace(node.name(), body.nodes.size()).second, "two nodes are called '{}'", node.name());
    body.nodes.push_back(&node);
  }
}

/// Splits "node:2" into its name and number. The number is 0 if there is none.
std::pair<std::string_view, int> numbered(std::string_view name) {
  const size_t colon = name.rfind(':');
  const auto number = colon == std::string_view::npos ? std::nullopt : parse_integer(name.substr(colon + 1));
  if (!number || *number < 0 || *number >= kMostOutputs) return {name, 0};
  return {name.substr(0, colon), static_cast<int>(*number)};
}

int64_t length_of(const proto::OpDef::Arg& output, const proto::NodeDef& node) {
  if (output.number_attr().empty() && output.type_list_attr().empty()) return 1;
  const auto* value =
      find_attribute(node, output.number_attr().empty() ? output.type_list_attr() : output.number_attr());
  return value == nullptr ? 0 : std::clamp<int64_t>(value->i() + value->list().type_size(), 0, kMostOutputs);
}

std::string_view result_edge(const proto::FunctionDef& function, int index) {
  const auto& signature = function.signature();
  require(index < signature.output_arg_size(), "function '{}' has no result {}", signature.name(), index);
  for (const auto& result : function.ret()) {
    if (result.key() == signature.output_arg(index).name()) return result.value();
  }
  fail("function '{}' doesn't compute its result {}", signature.name(), index);
}

Endpoint argument_source(const Program& program, Endpoint argument) {
  const Frame& frame = *argument.frame;
  const int index = frame.first_argument + ~argument.node;
  require(index < data_input_count(*frame.call), "node '{}' passes too few arguments", frame.call->name());
  return program.edge(*frame.caller, frame.call->input(index));
}

void require_inlinable(const proto::GraphDef& graph) {
  std::unordered_map<std::string_view, size_t> positions;
  for (int i = 0; i < graph.library().function_size(); ++i)
    positions[graph.library().function(i).signature().name()] = 1 + i;
  std::vector<CallingBody> bodies;
  const auto add_body = [&](const google::protobuf::RepeatedPtrField<proto::NodeDef>& nodes) {
    CallingBody& body = bodies.emplace_back(nodes.size());
    const auto note = [&](const std::string& name) {
      if (const auto found = positions.find(name); found != positions.end()) body.calls.push_back(found->second);
    };
    for (const proto::NodeDef& node : nodes) {
      note(node.op());
      for (const auto& attribute : node.attr()) {
        if (attribute.value().has_func()) note(attribute.value().func().name());
        for (const auto& function : attribute.value().list().func()) note(function.name());
      }
    }
  };
  add_body(graph.node());
  for (const auto& function : graph.library().function()) add_body(function.node_def());
  // Recursion matters only where a call is followed, and the depth is limited there.
  check_inlined_size(bodies);
}

}  // namespace

int data_input_count(const proto::NodeDef& node) {
  int count = 0;
  while (count < node.input_size() && !node.input(count).starts_with('^')) ++count;
  return count;
}

bool is_variable(const proto::NodeDef& node) {
  return node.op() == "VarHandleOp" || node.op() == "VariableV2" || node.op() == "Variable";
}

bool writes_variable(const proto::NodeDef& node) {
  const std::string& op = node.op();
  if (op.starts_with("Resource")) return !op.starts_with("ResourceGather");
  if (op.starts_with("Scatter")) return op != "ScatterNd" && op != "ScatterNdNonAliasingAdd";
  return op.starts_with("Assign") || op.starts_with("Apply") || op.starts_with("SparseApply") ||
         op == "StridedSliceAssign" || op == "CountUpTo" || op == "RngReadAndSkip";
}

bool is_dataflow(const proto::NodeDef& node, std::string_view op) {
  return std::string_view(node.op()).substr(node.op().starts_with("Ref") ? 3 : 0) == op;
}

bool is_switch(const proto::NodeDef& node) { return is_dataflow(node, "Switch") || node.op() == "_SwitchN"; }

bool is_dequeue(const proto::NodeDef& node) {
  return node.op() == "IteratorGetNext" || node.op().starts_with("QueueDequeue");
}

bool is_case(const proto::NodeDef& node) { return node.op() == "Case" || node.op() == "StatelessCase"; }
bool is_if(const proto::NodeDef& node) { return node.op() == "If" || node.op() == "StatelessIf"; }
bool is_while(const proto::NodeDef& node) { return node.op() == "While" || node.op() == "StatelessWhile"; }

Program::Program(const proto::MetaGraph& meta_graph, const wire::Skeleton& payloads)
    : payloads_(payloads), producer_version_(meta_graph.graph_def().versions().producer()) {
  require_inlinable(meta_graph.graph_def());
  index_nodes(meta_graph.graph_def().node(), main_body_);
  frames_.push_back({.body = &main_body_});
  for (const auto& function : meta_graph.graph_def().library().function()) {
    functions_[function.signature().name()].function = &function;
  }
  for (const auto& op : meta_graph.meta_info_def().stripped_op_list().op()) definitions_[op.name()] = &op;
}

std::optional<Endpoint> Program::find(std::string_view name) {
  const auto [node, output] = numbered(name);
  const auto found = main_body_.positions.find(node);
  if (found == main_body_.positions.end()) return std::nullopt;
  return Endpoint{&main(), found->second, output};
}

const proto::OpDef* Program::definition_of(const proto::NodeDef& node) const {
  if (const auto function = functions_.find(node.op()); function != functions_.end()) {
    return &function->second.function->signature();
  }
  const auto listed = definitions_.find(node.op());
  return listed != definitions_.end() ? listed->second : nullptr;
}

int Program::output_count(const proto::NodeDef& node) const {
  const auto limited = [](int64_t count) { return static_cast<int>(std::clamp<int64_t>(count, 0, kMostOutputs)); };
  if (const proto::OpDef* definition = definition_of(node)) {
    int64_t count = 0;
    for (const auto& output : definition->output_arg()) count += length_of(output, node);
    return limited(count);
  }
  if (const proto::AttrValue* splits = find_attribute(node, "OUTPUT_RAGGED_RANK")) return limited(splits->i()) + 1;
  if (const auto names = output_names(node.op()); !names.empty()) return limited(std::ssize(names));
  for (const char* name : {"Tout", "T"}) {
    const proto::AttrValue* types = find_attribute(node, name);
    if (types != nullptr && types->has_list()) return types->list().type_size();
  }
  const char* counter = node.op() == "Unpack"             ? "num"
                        : node.op() == "ShapeN"           ? "N"
                        : node.op() == "DynamicPartition" ? "num_partitions"
                                                          : "num_split";
  const proto::AttrValue* parts = find_attribute(node, counter);
  return parts != nullptr ? limited(parts->i()) : 1;
}

int Program::output_offset(const proto::NodeDef& node, std::string_view output_name) const {
  const proto::OpDef* definition = definition_of(node);
  int64_t offset = 0;
  if (definition != nullptr) {
    for (const auto& output : definition->output_arg()) {
      if (output.name() == output_name && offset < kMostOutputs) return static_cast<int>(offset);
      offset += length_of(output, node);
    }
  } else {
    const auto names = output_names(node.op());
    offset = std::ranges::find(names, output_name) - names.begin();
    // RaggedGather's first output is a list of that length.
    const proto::AttrValue* splits = offset == 1 ? find_attribute(node, "OUTPUT_RAGGED_RANK") : nullptr;
    if (splits != nullptr) return static_cast<int>(std::clamp<int64_t>(splits->i(), 0, kMostOutputs - 1));
    if (names.empty() || offset < std::ssize(names)) return static_cast<int>(offset);
  }
  fail("node '{}' has no output '{}'", node.name(), output_name);
}

Endpoint Program::edge(Frame& frame, std::string_view name) const {
  const Body& body = *frame.body;
  auto [node, output] = numbered(name.starts_with('^') ? name.substr(1) : name);
  const size_t colon = body.function != nullptr ? node.find(':') : std::string_view::npos;
  const auto found = body.positions.find(node.substr(0, colon));
  require(found != body.positions.end(), "nothing produces the tensor '{}'; the file may be truncated", name);
  if (found->second < 0) return {&frame, found->second, 0};
  if (colon != std::string_view::npos) output += output_offset(*body.nodes[found->second], node.substr(colon + 1));
  return {&frame, found->second, output};
}

const std::string* Program::called_function(const proto::NodeDef& node) const {
  if (!node.op().ends_with("PartitionedCall")) return functions_.contains(node.op()) ? &node.op() : nullptr;
  const proto::AttrValue* function = find_attribute(node, "f");
  return function != nullptr ? &function->func().name() : nullptr;
}

Frame& Program::callee(Endpoint node, const std::string& function) {
  const proto::NodeDef& call = node.definition();
  Frame*& frame = node.frame->callees[{&call, function}];
  if (frame != nullptr) return *frame;
  const auto found = functions_.find(function);
  require(found != functions_.end(), "node '{}' calls the function '{}', which is not in the file", call.name(),
          function);
  require(node.frame->depth < kDeepestCall && frames_.size() < kMostCalls,
          "function '{}' is recursive, or its calls nest too deeply", function);
  Body& body = found->second;
  if (body.positions.empty()) {
    index_nodes(body.function->node_def(), body);
    int index = 0;
    for (const auto& argument : body.function->signature().input_arg())
      body.positions.emplace(argument.name(), ~index++);
  }
  frame = &frames_.emplace_back(Frame{.body = &body,
                                      .caller = node.frame,
                                      .call = &call,
                                      .first_argument = is_if(call) || is_case(call) ? 1 : 0,
                                      .is_region = called_function(call) == nullptr,
                                      .depth = node.frame->depth + 1});
  return *frame;
}

Frame& Program::region(Endpoint node, const std::string& function) {
  // Two branches may be one function, and each still needs a frame of its own.
  node.frame->callees.erase({&node.definition(), function});
  return callee(node, function);
}

std::vector<Endpoint> Program::results_of(Frame& frame) const {
  std::vector<Endpoint> results;
  const proto::FunctionDef& function = *frame.body->function;
  for (int i = 0; i < function.signature().output_arg_size(); ++i)
    results.push_back(edge(frame, result_edge(function, i)));
  return results;
}

std::optional<Endpoint> Program::step(Endpoint endpoint) {
  if (endpoint.node < 0)
    return endpoint.frame->is_region ? std::nullopt : std::optional(argument_source(*this, endpoint));
  const proto::NodeDef& node = endpoint.definition();
  const bool passes_on = is_switch(node) || is_dataflow(node, "Enter") || is_dataflow(node, "NextIteration") ||
                         node.op() == "LoopCond" ||
                         (is_dataflow(node, "Merge") && data_input_count(node) == 1 && endpoint.output == 0);
  if (passes_on && data_input_count(node) > 0) return edge(*endpoint.frame, node.input(0));
  const std::string* function = called_function(node);
  if (function == nullptr) return std::nullopt;
  Frame& frame = callee(endpoint, *function);
  return edge(frame, result_edge(*frame.body->function, endpoint.output));
}

Endpoint Program::origin_of(Endpoint user, int index) {
  const proto::NodeDef& start = user.definition();
  require(index < data_input_count(start), "node '{}' lacks input {}", start.name(), index);
  Endpoint at = edge(*user.frame, start.input(index));
  for (size_t steps = 0; steps < kMostCalls; ++steps) {
    if (at.node < 0) {
      at = argument_source(*this, at);
    } else if (const auto next = step(at)) {
      at = *next;
    } else if (const auto& node = at.definition();
               at.output < data_input_count(node) &&
               (node.op().starts_with("Identity") || is_dataflow(node, "Merge") || is_while(node))) {
      // A variable's handle leaves a loop as it entered.
      at = edge(*at.frame, node.input(at.output));
    } else {
      return at;
    }
  }
  fail("the graph has a cycle before node '{}'", start.name());
}

void Program::collect(Endpoint node, NodeTest is_wanted, std::vector<Endpoint>& found) {
  const proto::NodeDef& definition = node.definition();
  if (is_wanted(definition)) found.push_back(node);
  // Everything in a function that has an effect is run, whether its results are used or not.
  const auto enter = [&](const std::string& function) {
    Frame& frame = callee(node, function);
    for (int i = 0; i < std::ssize(frame.body->nodes); ++i) collect({&frame, i}, is_wanted, found);
  };
  if (functions_.contains(definition.op())) enter(definition.op());
  for (const auto& attribute : definition.attr()) {
    if (attribute.key().starts_with('_')) continue;
    if (attribute.value().has_func()) enter(attribute.value().func().name());
    for (const auto& function : attribute.value().list().func()) enter(function.name());
  }
}

std::vector<Endpoint> Program::all_nodes(NodeTest is_wanted) {
  std::vector<Endpoint> found;
  for (int i = 0; i < std::ssize(main_body_.nodes); ++i) collect({&main(), i}, is_wanted, found);
  return found;
}

std::vector<Endpoint> Program::nodes_before(Endpoint node, NodeTest is_wanted) {
  std::vector<Endpoint> found;
  const proto::NodeDef* start = &node.definition();
  for (Frame* frame = node.frame; frame != nullptr; start = frame->call, frame = frame->caller) {
    std::vector<bool> seen(frame->body->nodes.size());
    for (std::vector waiting{start}; !waiting.empty();) {
      const proto::NodeDef* next = waiting.back();
      waiting.pop_back();
      for (std::string_view input : next->input()) {
        if (input.starts_with('^')) input.remove_prefix(1);
        const auto source = frame->body->positions.find(input.substr(0, input.find(':')));
        if (source == frame->body->positions.end() || source->second < 0 || seen[source->second]) continue;
        seen[source->second] = true;
        collect({frame, source->second}, is_wanted, found);
        waiting.push_back(frame->body->nodes[source->second]);
      }
    }
  }
  return found;
}

std::vector<Endpoint> Program::nodes_behind(const std::vector<Endpoint>& roots, NodeTest is_wanted) {
  std::vector<Endpoint> found;
  std::vector<bool> seen(main_body_.nodes.size());
  for (std::vector<Endpoint> waiting = roots; !waiting.empty();) {
    const Endpoint node = waiting.back();
    waiting.pop_back();
    if (seen[node.node]) continue;
    seen[node.node] = true;
    collect(node, is_wanted, found);
    for (const std::string& input : node.definition().input()) {
      // Tools that strip nodes leave control edges to them behind.
      if (const auto source = find(input.starts_with('^') ? input.substr(1) : input)) waiting.push_back(*source);
    }
  }
  return found;
}

}  // namespace netgraft::tensorflow
