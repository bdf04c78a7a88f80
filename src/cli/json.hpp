// The parts that the --json of several commands share.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "lowering/lowering.hpp"

namespace netgraft::cli {

using Json = nlohmann::ordered_json;

void print_json(const Json& value);
Json tensor_json(const std::string& name, const Type& type);
Json unsupported_json(const std::vector<UnsupportedOperator>& operators);

}  // namespace netgraft::cli
