// If and Loop.
#include <algorithm>
#include <unordered_set>

#include "ir/sources.hpp"
#include "passes/rewrites/families.hpp"

namespace netgraft {
namespace {

// A Loop's inputs, and its body's, start with the count and the condition. The body's outputs start with the condition.
constexpr size_t kFirstCarriedInput = 2;
constexpr size_t kFirstCarriedOutput = 1;

void erase_result(Graph& region, size_t index, Rewriter& r) {
  r.loosen(region.outputs()[index]);
  region.erase_output(index);
}

bool inline_taken_branch(Node& node, Rewriter& r) {
  const auto condition = constant_scalar(node.input(0));
  if (!condition) return false;
  Graph& branch = node.region(*condition != 0 ? "then_branch" : "else_branch");
  // A sparse initializer is stored with its graph, and can't move.
  if (!std::ranges::all_of(branch.constants(), [](const Value* x) { return x->constant.has_value(); })) return false;
  return r.inline_region(node, branch);
}

/// A result is needless if nothing reads it, or if both branches give the same value from outside.
bool drop_needless_results(Node& node, Rewriter& r) {
  Graph& then_branch = node.region("then_branch");
  Graph& else_branch = node.region("else_branch");
  bool changed = false;
  for (size_t i = node.output_count(); i-- > 0;) {
    if (then_branch.outputs()[i] == else_branch.outputs()[i] && node.output(i)->is_used()) {
      node.output(i)->replace_uses_with(then_branch.outputs()[i]);
      changed = true;
    }
    if (node.output(i)->is_used() || node.output_count() == 1) continue;
    node.erase_output(i);
    erase_result(then_branch, i, r);
    erase_result(else_branch, i, r);
    changed = true;
  }
  return changed;
}

size_t carried_count(const Node& loop) {
  return std::max(loop.inputs().size(), kFirstCarriedInput) - kFirstCarriedInput;
}

bool skip_idle_loop(Node& node, Rewriter& r) {
  const auto count = constant_scalar(node.input(0));
  if (!(count && *count <= 0) && constant_scalar(node.input(1)) != 0) return false;
  Values results(node.output_count());
  for (size_t i = 0; i < results.size(); ++i) {
    // Runtimes differ on the shape of a stack of nothing.
    if (i >= carried_count(node) && node.output(i)->is_used()) return false;
    results[i] = node.input(kFirstCarriedInput + i);
  }
  return r.replace(node, results);
}

/// A carried value that never changes is read from outside instead.
bool capture_unchanging_state(Node& node, Rewriter& /*r*/) {
  const Graph& body = node.region("body");
  bool changed = false;
  for (size_t i = 0; i < carried_count(node); ++i) {
    Value* initial = node.required_input(kFirstCarriedInput + i);
    Value* state = body.inputs()[kFirstCarriedInput + i];
    const Value* next = body.outputs()[kFirstCarriedOutput + i];
    // The body may take as an optional what it is given as a plain value.
    if ((next != state && next != initial) || state->type.kind != initial->type.kind) continue;
    if (!state->is_used() && !node.output(i)->is_used()) continue;
    state->replace_uses_with(initial);
    node.output(i)->replace_uses_with(initial);
    changed = true;
  }
  return changed;
}

/// For each output of a Loop, whether it is read or helps to compute something that is.
std::vector<bool> needed_outputs(const Node& loop) {
  const Graph& body = loop.region("body");
  std::vector<bool> needed(loop.output_count());
  Values waiting{body.outputs()[0]};
  const auto need = [&](size_t output) {
    needed[output] = true;
    waiting.push_back(body.outputs()[kFirstCarriedOutput + output]);
  };
  for (size_t i = 0; i < needed.size(); ++i) {
    if (loop.output(i)->is_used()) need(i);
  }
  std::unordered_set<const Value*> seen;
  while (!waiting.empty()) {
    const Value* value = waiting.back();
    waiting.pop_back();
    if (value == nullptr || &value->graph() != &body || !seen.insert(value).second) continue;
    if (const Node* producer = value->producer()) {
      std::ranges::copy(operands_of(*producer), std::back_inserter(waiting));
    } else if (value->is_input()) {
      const size_t index = std::ranges::find(body.inputs(), value) - body.inputs().begin();
      if (index >= kFirstCarriedInput) need(index - kFirstCarriedInput);
    }
  }
  return needed;
}

bool drop_needless_state(Node& node, Rewriter& r) {
  if (!node.is_used() || std::ranges::all_of(node.outputs(), &Value::is_used)) return false;
  std::vector<bool> needed = needed_outputs(node);
  const size_t carried = carried_count(node);
  // Before opset 11 a Loop must carry something.
  if (r.opset() < 11 && std::ranges::find(needed, true) - needed.begin() >= static_cast<ptrdiff_t>(carried))
    return false;
  if (!std::ranges::contains(needed, false)) return false;
  Graph& body = node.region("body");
  Values operands = node.inputs();
  Values arguments = body.inputs();
  for (size_t i = needed.size(); i-- > 0;) {
    if (needed[i]) continue;
    node.erase_output(i);
    erase_result(body, kFirstCarriedOutput + i, r);
    if (i >= carried) continue;
    // Its remaining readers are dead code.
    const auto position = static_cast<ptrdiff_t>(kFirstCarriedInput + i);
    arguments[position]->replace_uses_with(operands[position]);
    r.loosen(operands[position]);
    operands.erase(operands.begin() + position);
    arguments.erase(arguments.begin() + position);
  }
  node.set_inputs(operands);
  body.retain_inputs(arguments);
  return true;
}

}  // namespace

Rewrites control_flow_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"constant-if", "If", inline_taken_branch},
      {"unused-outputs", "If", drop_needless_results},
      {"loops", "Loop", skip_idle_loop},
      {"loops", "Loop", capture_unchanging_state},
      {"loops", "Loop", drop_needless_state},
  });
  return kRewrites;
}

}  // namespace netgraft
