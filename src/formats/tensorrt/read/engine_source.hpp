// An engine as a source. It has an interface and can be run, but holds no graph.
#pragma once

#include "frontend/frontend.hpp"

namespace netgraft::tensorrt {

Frontend engine_frontend();

}  // namespace netgraft::tensorrt
