// What the program goes on to do with a result.
#pragma once

#include <functional>
#include <string_view>

#include "ir/graph.hpp"

namespace netgraft::paddle {

/// Whether the node has the translator of one of `operators`: names of either generation, separated by spaces.
bool is_among(const Node& node, std::string_view operators);

/// Whether a value of the source has a use that `is_wanted`, itself or by way of the operators in `passing`.
bool leads_to(const Value* value, std::string_view passing, const std::function<bool(const Use&)>& is_wanted);

}  // namespace netgraft::paddle
