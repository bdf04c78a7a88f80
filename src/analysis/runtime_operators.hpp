// ONNX Runtime's own operators for transformers. No schema of theirs is at hand, so their shapes are worked out here.
#pragma once

#include "analysis/shape_rules.hpp"

namespace netgraft {

inline constexpr std::string_view kRuntimeDomain = "com.microsoft";

/// Whether the node is one of those that have a rule. All are deterministic, and continuous in their floats.
bool is_runtime_operator(const Node& node);
/// None where the operands tell too little.
Types runtime_operator_types(const Node& node);

}  // namespace netgraft
