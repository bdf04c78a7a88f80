#pragma once

#include <string_view>
#include <vector>

namespace netgraft::tensorflow {

/// The names of an operator's outputs, in order, if it has several that are named apart; otherwise none. Edges inside
/// functions use these names, and a bare GraphDef doesn't define them.
std::vector<std::string_view> output_names(std::string_view op);

}  // namespace netgraft::tensorflow
