#pragma once

#include "backend/format.hpp"

namespace netgraft {

Frontend onnx_frontend();
Target onnx_target();

}  // namespace netgraft
