// Functional control flow, and the operators that only pass values on.
#include <array>

#include "frameworks/tensorflow/ops/families.hpp"
#include "frameworks/tensorflow/ops/layers.hpp"
#include "lowering/control_flow.hpp"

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
  return c.has_attr("shape") ? with_rank(c, c.input(0), std::ssize(c.ints_attr("shape"))) : c.input(0);
}

Outputs print(Context& c) {
  for (const char* of_the_log : {"message", "first_n", "summarize"}) c.ignore(of_the_log);
  return c.input(0);
}

/// A scalar is true unless it is zero, and any other tensor unless it is empty.
Value* truth_of(Builder& b, Value* x) {
  // A predicate whose rank is unknown is a scalar in every graph that tf.cond and tf.while_loop build.
  const bool is_scalar = x->has_rank() ? x->rank() == 0 : x->dtype() == DType::Bool;
  return b.cast(is_scalar || x->rank() == 0 ? x : b.op("Size", {x}), DType::Bool);
}

/// The reader has made the branches capture their arguments.
Outputs if_else(Context& c) {
  c.ignore("Tout");  // Follows from the branches.
  const auto branch = [&](const char* name) {
    return [&c, name](Builder& b) { return c.lower_region(c.source().region(name), {}, b); };
  };
  return conditional(c, truth_of(c, c.input(0)), branch("then_branch"), branch("else_branch"));
}

/// The reader has made the regions capture whatever never changes.
Outputs loop(Context& c) {
  c.ignore("parallel_iterations");  // Scheduling only.
  const auto condition = [&](Builder& b, const Values& state) {
    const Values results = c.lower_region(c.source().region("cond"), state, b);
    require(results.size() == 1, "its condition has {} results", results.size());
    return truth_of(b, results[0]);
  };
  const auto body = [&](Builder& b, const Values& state) {
    return c.lower_region(c.source().region("body"), state, b);
  };
  return while_loop(c, c.inputs(), condition, body);
}

constexpr auto kTranslators = std::to_array<Translator>({
    {"CheckNumerics", pass_through},
    {"DeepCopy", pass_through},
    {"EnsureShape", ensure_shape},
    {"GuaranteeConst", pass_through},
    {"Identity", pass_through},
    {"IdentityN", pass_through},
    {"If", if_else},
    {"PlaceholderWithDefault", pass_through},
    {"PreventGradient", pass_through},
    {"Print", print},
    {"ReadVariableOp", pass_through},
    {"Snapshot", pass_through},
    {"StatelessIf", if_else},
    {"StatelessWhile", loop},
    {"StopGradient", pass_through},
    {"While", loop},
});

}  // namespace

Family control_ops() { return kTranslators; }

}  // namespace netgraft::tensorflow
