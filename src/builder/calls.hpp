// Replaces calls of ONNX functions with their bodies.
#pragma once

#include <functional>

#include "ir/model.hpp"

namespace netgraft {

/// Copies the body of `function` before `position`, with its attribute references bound, and returns its results.
/// Missing arguments are omitted ones. The copy is not inferred.
Values expand_function(const Function& function, const Values& arguments, const Attributes& attributes, Graph& into,
                       Node* position);

/// Puts the body in the place of `call`, and adds the domains that it needs to `opsets`.
void inline_call(Node& call, const Function& function, Opsets& opsets);

/// Expands the calls that are `wanted`, nested ones too, drops the functions that lose their last call, and infers the
/// model again. A call that passes a graph stays.
void inline_calls(Model& model, const std::function<bool(const Node&)>& wanted);

}  // namespace netgraft
