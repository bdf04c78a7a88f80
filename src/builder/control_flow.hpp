// Branches and loops as ONNX If and Loop. The callbacks emit through the builder that they are given.
#pragma once

#include <functional>

#include "builder/builder.hpp"

namespace netgraft {

using Branch = std::function<Values(Builder&)>;
/// `condition` is a bool with one element. If it is constant, the other branch is never built.
Values conditional(Builder& b, Value* condition, const Branch& then_branch, const Branch& else_branch);

using LoopCondition = std::function<Value*(Builder&, const Values& state)>;
using LoopBody = std::function<Values(Builder&, const Values& state)>;
/// Runs `body` while `condition` holds, and returns the final state. Both may be built several times: the state's
/// types are widened until they hold in every iteration. A value that never changes should be captured instead.
Values while_loop(Builder& b, const Values& initial, const LoopCondition& condition, const LoopBody& body);

/// Gets the int64 number of the iteration. After the next state it may return values to be stacked.
using CountedBody = std::function<Values(Builder&, Value* number, const Values& state)>;
/// The same, but at most `count` times, an int64 scalar that isn't negative. Either that or `condition` may be empty.
/// The stacks come after the final state.
Values iterate(Builder& b, Value* count, const Values& initial, const LoopCondition& condition,
               const CountedBody& body);

}  // namespace netgraft
