#pragma once

#include "backend/format.hpp"

namespace netgraft {

Frontend onnx_frontend();
Target onnx_target();
Target onnxruntime_target();

}  // namespace netgraft
