// Inputs and outputs, as the workers describe them.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "backend/target.hpp"

namespace netgraft::tensorrt {

NamedTypes interface_from(const nlohmann::ordered_json& tensors);

}  // namespace netgraft::tensorrt
