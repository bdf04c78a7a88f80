// Branches and loops as ONNX If and Loop. The callbacks emit through the builder that they are given.
#pragma once

#include <functional>

#include "lowering/builder.hpp"

namespace netgraft {

using Branch = std::function<Values(Builder&)>;
/// `condition` is a bool with one element. If it is constant, the other branch is never built.
Values conditional(Builder& b, Value* condition, const Branch& then_branch, const Branch& else_branch);

using LoopCondition = std::function<Value*(Builder&, const Values& state)>;
using LoopBody = std::function<Values(Builder&, const Values& state)>;
/// Runs `body` while `condition` holds, and returns the final state. Both may be built several times: the state's
/// types are widened until they hold in every iteration. A value that never changes should be captured instead.
Values while_loop(Builder& b, const Values& initial, const LoopCondition& condition, const LoopBody& body);

}  // namespace netgraft
