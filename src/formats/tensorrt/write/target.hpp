#pragma once

#include "backend/target.hpp"

namespace netgraft::tensorrt {

Target engine_target();
/// The network as TensorRT has parsed it, for viewing.
Target network_target();

}  // namespace netgraft::tensorrt
