// A function's body has no types of its own, so what it may be simplified by comes from its calls.
#pragma once

#include <functional>

#include "ir/model.hpp"

namespace netgraft {

/// Visits each function of an inferred model after those that call it. During the visit, the body is inferred from the
/// types and the small constants that all its calls agree on.
void for_each_typed_function(Model& model, const std::function<void(const Function&)>& visit);

}  // namespace netgraft
