// Conditions on which a model was built, such as those that chose a branch. The result stops where they fail.
#pragma once

#include "builder/builder.hpp"
#include "ir/model.hpp"

namespace netgraft {

/// Whether all of these bool scalars are true. There is at least one.
Value* all_hold(Builder& b, const Values& conditions);

/// The `values` as they are, except that one of them can't be computed unless the bool scalar `holds` is true. The
/// runtime's error then names a node that is called after `what`. At least one must be a tensor.
Values stop_unless(Builder& b, Value* holds, const std::string& what, Values values);

/// Whether a runtime's error is that of stop_unless().
bool is_broken_condition(std::string_view error);

/// A dimension of the tensor that is really fed, as an int64 scalar. Simplifying believes the label of a dimension, and
/// would fold a test of what the label claims, as that `2*n` is even.
Value* size_as_fed(Builder& b, Value* input, int64_t axis);

/// In the model's metadata, for people.
void record_conditions(Model& model, const Strings& conditions);
Strings recorded_conditions(const Model& model);

}  // namespace netgraft
