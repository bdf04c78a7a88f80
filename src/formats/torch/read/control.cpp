#include "formats/torch/read/control.hpp"

#include <algorithm>

#include "builder/control_flow.hpp"
#include "builder/tensors.hpp"
#include "formats/torch/read/joins.hpp"

namespace netgraft::torch {
namespace {

constexpr int64_t kMostUnrolled = 1024;

/// While it lives, the machine emits into a region.
class Inside {
 public:
  Inside(Machine& machine, Graph& region)
      : machine_(machine), outside_(std::exchange(machine.builder, machine.builder.inside(region))) {}
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() { machine_.builder = outside_; }

 private:
  Machine& machine_;
  Builder outside_;
};

Builder builder_for(const Machine& machine, std::string_view construct) {
  Builder b = machine.builder;
  b.origin =
      std::make_shared<const Origin>(fmt::format("{}{}{}", machine.path, machine.path.empty() ? "" : "/", construct),
                                     fmt::format("prim::{}", construct));
  return b;
}

struct Arm {
  Graph& region;
  Heap::Changes changes;
  std::optional<Raised> raised;
};

Arm run_arm(Machine& machine, Graph& region, uint64_t mark, const Action& action) {
  const Inside inside(machine, region);
  const Heap::Trial trial(machine.heap, mark);
  try {
    action();
    return {region, trial.changes()};
  } catch (const Raised& raised) {
    return {region, {}, raised};
  }
}

/// Code that treats an empty tensor apart often leaves it in another rank. It gets the rank of the other case.
void align_empty_results(Machine& machine, const Value* condition, Graph& if_true, Graph& if_false) {
  const Node* test = condition->producer();
  if (test == nullptr || (!test->is("Greater") && !test->is("Equal")) || constant_scalar(test->input(1)) != 0 ||
      !test->input(0)->elements)
    return;
  const Dim size = test->input(0)->elements->at(0);
  Graph& empty = test->is("Equal") ? if_true : if_false;
  const Graph& other = test->is("Equal") ? if_false : if_true;
  Builder b = machine.builder.inside(empty);
  for (size_t i = 0; i < empty.outputs().size(); ++i) {
    const Value* x = empty.outputs()[i];
    const Value* y = other.outputs()[i];
    if (!x->type.is_tensor() || !x->has_rank() || !y->has_rank() || x->rank() == y->rank()) continue;
    if (std::ranges::contains(x->shape(), size) && std::ranges::contains(y->shape(), size))
      empty.set_output(i, zeros_of(b, y->type));
  }
}

void emit_loop(Machine& machine, const Datum& enters, const std::function<Datum()>& condition, const Action& body) {
  Join join(machine);
  Builder b = builder_for(machine, "Loop");
  const auto truth = [&](const Datum& datum) { return number_as(machine.builder, datum, DType::Bool); };
  const auto running = [](Builder&, const Values& state) { return state.back(); };
  // What the loop carries is found by trying: each try that changes more than was assumed is left as dead code.
  for (bool is_settled = false; !std::exchange(is_settled, true);) {
    const auto step = [&](Builder& inner, const Values& state) {
      if (!is_settled) return state;
      const Inside inside(machine, inner.graph());
      Datum goes_on;
      const Arm arm = run_arm(machine, inner.graph(), join.mark(), [&] {
        join.unpack(state);
        body();
        goes_on = condition();
        if (!goes_on.is_number()) goes_on.known_real();
      });
      if (arm.raised) fail("a loop raises in every iteration: {}", arm.raised->message);
      is_settled = !join.include(arm.changes);
      if (!is_settled) return state;
      const Heap::Trial trial(machine.heap, join.mark(), arm.changes);
      Values next = join.pack();
      next.push_back(truth(goes_on));
      return next;
    };
    Values initial = join.pack();
    initial.push_back(truth(enters));
    const Values last = while_loop(b, initial, running, step);
    if (is_settled) join.unpack(last);
  }
}

}  // namespace

void branch(Machine& machine, const Datum& condition, const Action& if_true, const Action& if_false) {
  if (condition.value == nullptr) return condition.known_real() != 0 ? if_true() : if_false();
  Builder b = builder_for(machine, "If");
  Node& node = *b.begin("If", {b.cast(condition.value, DType::Bool)}, 0);
  Join join(machine);
  const Arm first = run_arm(machine, node.add_region("then_branch"), join.mark(), if_true);
  const Arm second = run_arm(machine, node.add_region("else_branch"), join.mark(), if_false);
  if (first.raised && second.raised) throw Raised(*first.raised);
  if (first.raised || second.raised) {
    const Arm& kept = first.raised ? second : first;
    b.graph().absorb(kept.region, &node);
    for (const auto& [cell, content] : kept.changes) machine.heap.edit(cell) = content;
    return;
  }
  join.include(second.changes, first.changes);
  for (const Arm* arm : {&first, &second}) {
    const Inside inside(machine, arm->region);
    const Heap::Trial trial(machine.heap, join.mark(), arm->changes);
    for (Value* value : join.pack()) arm->region.add_output(value);
  }
  align_empty_results(machine, condition.value, first.region, second.region);
  while (node.output_count() < first.region.outputs().size()) node.add_output();
  join.unpack(node.output_count() > 0 ? b.finish(node) : Values());
}

void repeat_while(Machine& machine, const std::function<Datum()>& condition, const Action& body) {
  Datum goes_on = condition();
  for (; goes_on.value == nullptr; goes_on = condition()) {
    if (goes_on.known_real() == 0) return;
    body();
  }
  emit_loop(machine, goes_on, condition, body);
}

void repeat(Machine& machine, const Datum& count, const std::function<void(const Datum&)>& body) {
  if (count.value == nullptr && count.known_integer() <= kMostUnrolled) {
    for (int64_t i = 0; i < count.integer; ++i) {
      machine.heap.spend(1);
      body(Datum::of(i));
    }
    return;
  }
  Cell* counter = machine.heap.make({.items = {Datum::of(int64_t{0})}});
  const auto is_unfinished = [&] { return machine.call("aten::lt", {counter->content.items[0], count}); };
  emit_loop(machine, is_unfinished(), is_unfinished, [&] {
    const Datum iteration = counter->content.items[0];
    body(iteration);
    const Datum next = machine.call("aten::add", {iteration, Datum::of(int64_t{1})});
    machine.heap.edit(counter).items[0] = next;
  });
}

}  // namespace netgraft::torch
