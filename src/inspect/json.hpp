// The parts that the JSON of several commands shares.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "frontend/lowering.hpp"

namespace netgraft {

using Json = nlohmann::ordered_json;

/// Names from a model needn't be UTF-8.
std::string json_text(const Json& value);
Json tensor_json(const std::string& name, const Type& type);
Json unsupported_json(const std::vector<UnsupportedOperator>& operators);

}  // namespace netgraft
