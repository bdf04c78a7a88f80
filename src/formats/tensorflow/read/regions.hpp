// Tidies If, Case and While before they are translated.
#pragma once

#include "ir/graph.hpp"

namespace netgraft::tensorflow {

/// On a variable that stands for a write which happens only if the predicate, its input 1, has this value.
inline constexpr const char* kWrittenIf = "written_if";

Value* past_identities(Value* value);

/// TensorFlow passes weights and all else that a loop reads through its state. Captured instead, they stay constants.
/// The loop's outputs must be unused. Returns what stands for each of them now.
Values capture_invariants(Node& loop);

}  // namespace netgraft::tensorflow
