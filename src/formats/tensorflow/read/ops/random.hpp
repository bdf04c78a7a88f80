#pragma once

#include <string>

#include "frontend/context.hpp"

namespace netgraft::tensorflow {

/// `op` is RandomUniform or RandomNormal. Reads the node's seeds.
Value* draw(Context& c, const std::string& op, Value* shape, DType dtype);

}  // namespace netgraft::tensorflow
