#include "formats/tensorflow/read/scopes.hpp"

#include <algorithm>

#include "formats/tensorflow/read/schema.pb.h"
#include "platform/error.hpp"

namespace netgraft::tensorflow {
namespace {

constexpr int kDeepestScope = 100;

bool encloses(const Scope* outer, const Scope* inner) {
  while (inner != nullptr && inner != outer) inner = inner->parent;
  return inner == outer;
}

const Scope* deeper(const Scope* a, const Scope* b) { return encloses(a, b) ? b : a; }

/// Tools that strip nodes leave control edges to them behind.
std::optional<Endpoint> source_of(const Program& program, Frame& frame, const std::string& edge) {
  if (edge.starts_with('^') && !frame.body->positions.contains(std::string_view(edge).substr(1))) return std::nullopt;
  return program.edge(frame, edge);
}

/// Every node comes after what it reads, but for the edges that close loops.
std::vector<int> dependency_order(const Program& program, Frame& frame) {
  const int count = static_cast<int>(frame.body->nodes.size());
  std::vector<std::vector<int>> readers(count);
  std::vector<int> unmet(count);
  std::vector<int> order;
  for (int i = 0; i < count; ++i) {
    for (const std::string& edge : frame.body->nodes[i]->input()) {
      const auto source = source_of(program, frame, edge);
      if (!source || source->node < 0 || is_dataflow(source->definition(), "NextIteration")) continue;
      readers[source->node].push_back(i);
      ++unmet[i];
    }
    if (unmet[i] == 0) order.push_back(i);
  }
  for (size_t done = 0; done < order.size(); ++done) {
    for (const int reader : readers[order[done]]) {
      if (--unmet[reader] == 0) order.push_back(reader);
    }
  }
  return order;
}

Endpoint call_of(const Frame& frame) { return {frame.caller, frame.caller->body->positions.at(frame.call->name())}; }

/// Each tf.cond gives its predicate a name of its own.
Endpoint predicate_of(const Program& program, Endpoint fork) {
  require(data_input_count(fork.definition()) == 2, "node '{}' lacks its predicate", fork.definition().name());
  Endpoint at = program.edge(*fork.frame, fork.definition().input(1));
  for (int steps = 0; steps < kDeepestScope && at.node >= 0; ++steps) {
    if (at.definition().op() != "Identity" || data_input_count(at.definition()) != 1) break;
    at = program.edge(*at.frame, at.definition().input(0));
  }
  return at;
}

}  // namespace

int depth_of(const Scope* scope) { return scope == nullptr ? 0 : 1 + depth_of(scope->parent); }

std::optional<int> back_edge_of(const Program& program, Endpoint node) {
  const proto::NodeDef& merge = node.definition();
  if (!is_dataflow(merge, "Merge") || data_input_count(merge) != 2) return std::nullopt;
  for (const int input : {0, 1}) {
    const Endpoint source = program.edge(*node.frame, merge.input(input));
    if (source.node >= 0 && is_dataflow(source.definition(), "NextIteration")) return input;
  }
  return std::nullopt;
}

const Scope* Scopes::of_node(Endpoint node) {
  Frame& frame = *node.frame;
  const auto [entry, is_new] = scopes_.try_emplace(&frame);
  std::vector<const Scope*>& scopes = entry->second;
  if (is_new) analyse(frame, scopes);
  // The last is that of the frame's arguments.
  return node.node >= 0 && scopes.size() > 1 ? scopes[node.node] : scopes.back();
}

const Scope* Scopes::of_tensor(Endpoint tensor) {
  const Scope* scope = of_node(tensor);
  if (tensor.node < 0 || !is_switch(tensor.definition())) return scope;
  const Endpoint predicate = predicate_of(program_, tensor);
  if (predicate.node >= 0 && predicate.definition().op() == "LoopCond") return scope;
  return side_of(scope, predicate, tensor.output, tensor.definition().op() == "_SwitchN");
}

const Scope* Scopes::side_of(const Scope* parent, Endpoint predicate, int side, bool is_indexed) {
  const Scope*& known = sides_[{parent, predicate, side}];
  if (known != nullptr) return known;
  require(depth_of(parent) < kDeepestScope, "its branches nest more than {} deep", kDeepestScope);
  Scope& scope = storage_.emplace_back(parent, predicate, nullptr, side, is_indexed);
  scope.fork = side == 0 ? &scope : side_of(parent, predicate, 0, is_indexed);
  return known = &scope;
}

void Scopes::analyse(Frame& frame, std::vector<const Scope*>& scopes) {
  const Scope* root = frame.caller == nullptr || frame.is_region ? nullptr : of_node(call_of(frame));
  const auto nests = [](const proto::NodeDef* node) { return is_switch(*node) || is_dataflow(*node, "Enter"); };
  const bool is_flat = std::ranges::none_of(frame.body->nodes, nests);
  scopes.assign(is_flat ? 1 : frame.body->nodes.size() + 1, root);
  if (is_flat) return;
  const std::vector<int> order = dependency_order(program_, frame);
  // A loop lies as deep as the deepest value that enters it, which may be met after its results are.
  for (bool moved_a_loop = true; std::exchange(moved_a_loop, false);) {
    for (const int node : order) scopes[node] = place({&frame, node}, root, moved_a_loop);
  }
}

const Scope* Scopes::place(Endpoint node, const Scope* root, bool& moved_a_loop) {
  const proto::NodeDef& definition = node.definition();
  const bool joins = is_dataflow(definition, "Merge") && !back_edge_of(program_, node);
  const Scope* scope = root;
  for (int i = 0; i < (joins ? data_input_count(definition) : definition.input_size()); ++i) {
    const auto source = source_of(program_, *node.frame, definition.input(i));
    if (!source || (source->node >= 0 && is_dataflow(source->definition(), "NextIteration"))) continue;
    const Scope* other = definition.input(i).starts_with('^') ? of_node(*source) : of_tensor(*source);
    if (!joins || i == 0) scope = deeper(scope, other);
    while (joins && !encloses(scope, other)) scope = scope->parent;
  }
  const bool is_in_loop = scope != root && scope != nullptr && scope->is_loop();
  if (is_dataflow(definition, "Exit")) return is_in_loop ? scope->parent : scope;
  if (definition.op() == "LoopCond" && is_in_loop) {
    for (const auto& [name, loop] : loops_) {
      if (loop == scope) loop->predicate = node;
    }
  }
  const proto::AttrValue* name = is_dataflow(definition, "Enter") ? find_attribute(definition, "frame_name") : nullptr;
  if (name == nullptr) return scope;
  Scope*& loop = loops_[{node.frame, name->s()}];
  if (loop == nullptr) loop = &storage_.emplace_back(scope);
  require(!encloses(loop, scope) && depth_of(scope) < kDeepestScope,
          "node '{}' enters a loop from inside it, or loops nest too deeply", definition.name());
  moved_a_loop = moved_a_loop || deeper(loop->parent, scope) != loop->parent;
  loop->parent = deeper(loop->parent, scope);
  return loop;
}

std::optional<Scopes::Guard> Scopes::guard_of(Endpoint node) {
  std::optional<Guard> guard;
  while (true) {
    const Scope* outermost = of_node(node);
    while (outermost != nullptr && outermost->parent != nullptr) outermost = outermost->parent;
    if (outermost != nullptr) guard.reset();
    if (outermost != nullptr && !outermost->is_loop() && !outermost->is_indexed && outermost->predicate)
      guard = {*outermost->predicate, outermost->side != 0};

    const Frame* region = node.frame;
    while (region != nullptr && !region->is_region) region = region->caller;
    if (region == nullptr) return guard;
    const auto is_branch = [&](const char* name) {
      const proto::AttrValue* branch = find_attribute(*region->call, name);
      return branch != nullptr && branch->func().name() == region->body->function->signature().name();
    };
    guard.reset();
    if (is_branch("then_branch") != is_branch("else_branch") && data_input_count(*region->call) > 0)
      guard = {program_.edge(*region->caller, region->call->input(0)), is_branch("then_branch")};
    node = call_of(*region);
  }
}

}  // namespace netgraft::tensorflow
