#include "builder/control_flow.hpp"

#include "analysis/infer.hpp"
#include "builder/tensors.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

size_t build_branch(Builder& b, Node& node, const char* name, const Branch& branch) {
  Graph& region = node.add_region(name);
  Builder inner = b.inside(region);
  for (Value* result : branch(inner)) region.add_output(result);
  return region.outputs().size();
}

}  // namespace

Values conditional(Builder& b, Value* condition, const Branch& then_branch, const Branch& else_branch) {
  if (const auto known = constant_scalar(condition)) return *known != 0 ? then_branch(b) : else_branch(b);
  Node& node = *b.begin("If", {condition}, 0);
  const size_t count = build_branch(b, node, "then_branch", then_branch);
  require(build_branch(b, node, "else_branch", else_branch) == count, "its branches differ in their number of results");
  for (size_t i = 0; i < count; ++i) node.add_output();
  return b.finish(node);
}

Values while_loop(Builder& b, const Values& initial, const LoopCondition& condition, const LoopBody& body) {
  if (constant_scalar(condition(b, initial)) == 0) return initial;
  return iterate(b, nullptr, initial, condition, [&](Builder& inner, Value*, const Values& state) {
    Values next = body(inner, state);
    require(next.size() == state.size(), "its body returns {} values for {}", next.size(), state.size());
    return next;
  });
}

Values iterate(Builder& b, Value* count, const Values& initial, const LoopCondition& condition,
               const CountedBody& body) {
  Values operands{count, condition ? as_scalar(b, condition(b, initial)) : b.scalar(DType::Bool, 1)};
  std::vector<Type> assumed;
  for (Value* value : initial) {
    operands.push_back(value);
    assumed.push_back(value->type);
  }
  const uint64_t mark = Dim::mark();
  while (true) {
    Node& loop = *b.begin("Loop", operands, 0);
    Graph& region = loop.add_region("body");
    Builder inner = b.inside(region);
    Value* number = region.add_input("iteration", {DType::Int64, Shape()});
    Value* running = region.add_input("running", {DType::Bool, Shape()});
    Values state;
    for (const Type& type : assumed) state.push_back(region.add_input("state", type));

    const Values next = body(inner, number, state);
    bool widened = false;
    for (size_t i = 0; i < state.size(); ++i) widened = widen(assumed[i], next.at(i)->type, mark) || widened;
    if (widened) {
      b.graph().erase(loop);
      continue;
    }
    const Values carried(next.begin(), next.begin() + std::ssize(state));
    region.add_output(condition ? as_scalar(inner, condition(inner, carried)) : running);
    for (Value* value : next) {
      region.add_output(value);
      loop.add_output();
    }
    return b.finish(loop);
  }
}

}  // namespace netgraft
