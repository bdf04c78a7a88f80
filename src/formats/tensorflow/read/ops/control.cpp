// Branches, and the operators that only pass values on.
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/control_flow.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"

namespace netgraft::tensorflow {
namespace {

Outputs pass_through(Context& c) {
  c.ignore("dtype");  // Of the value that is passed on.
  c.ignore("shape");
  c.ignore("message");  // For an error in training, or on a value that is not finite.
  return c.inputs();
}

/// Models state a shape just where it can't be inferred, and what follows often needs the rank.
Outputs ensure_shape(Context& c) {
  return c.has_attr("shape") ? of_rank(c, c.input(0), std::ssize(c.ints_attr("shape"))) : c.input(0);
}

Outputs print(Context& c) {
  for (const char* of_the_log : {"message", "first_n", "summarize"}) c.ignore(of_the_log);
  return c.input(0);
}

/// The reader has made the branches capture their arguments.
Outputs if_else(Context& c) {
  c.ignore("Tout");  // Follows from the branches.
  const auto branch = [&](const char* name) {
    return [&c, name](Builder& b) { return c.lower_region(c.source().region(name), {}, b); };
  };
  return conditional(c, truth_of(c, c.input(0)), branch("then_branch"), branch("else_branch"));
}

/// An index that is out of range takes the last branch.
Values cases_from(Context& c, Builder& b, size_t first) {
  const auto regions = c.source().regions();
  const auto this_one = [&](Builder& inner) { return c.lower_region(*regions[first].graph, {}, inner); };
  if (first + 1 == regions.size()) return this_one(b);
  return conditional(b, compare(b, "Equal", c.input(0), static_cast<double>(first)), this_one,
                     [&](Builder& inner) { return cases_from(c, inner, first + 1); });
}

Outputs cases(Context& c) {
  c.ignore("Tout");  // Follows from the branches.
  return cases_from(c, c, 0);
}

/// The reader deals with these operators. One is left only where it doesn't fit the rest of the graph.
Outputs structural(Context& c) {
  require(c.source_op() != "Const", "its type is not supported");
  fail("its place in the graph is not supported; control flow must nest as tf.cond and tf.while_loop build it");
}

}  // namespace

Family control_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Assert", structural},
      {"Case", cases},
      {"CheckNumerics", pass_through},
      {"Const", structural},
      {"DeepCopy", pass_through},
      {"EnsureShape", ensure_shape},
      {"Enter", structural},
      {"Exit", structural},
      {"FIFOQueueV2", structural},
      {"GuaranteeConst", pass_through},
      {"Identity", pass_through},
      {"IdentityN", pass_through},
      {"If", if_else},
      {"IteratorGetNext", structural},
      {"IteratorV2", structural},
      {"LoopCond", structural},
      {"Merge", structural},
      {"NextIteration", structural},
      {"NoOp", structural},
      {"PartitionedCall", structural},
      {"Placeholder", structural},
      {"PlaceholderV2", structural},
      {"PlaceholderWithDefault", pass_through},
      {"PreventGradient", pass_through},
      {"Print", print},
      {"QueueDequeueManyV2", structural},
      {"QueueDequeueUpToV2", structural},
      {"QueueDequeueV2", structural},
      {"ReadVariableOp", pass_through},
      {"Snapshot", pass_through},
      {"StatefulPartitionedCall", structural},
      {"StatelessCase", cases},
      {"StatelessIf", if_else},
      {"StopGradient", pass_through},
      {"Switch", structural},
      {"VarHandleOp", structural},
      {"VariableV2", structural},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
