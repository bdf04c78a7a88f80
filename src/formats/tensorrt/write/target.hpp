#pragma once

#include "backend/target.hpp"

namespace netgraft::tensorrt {

Target engine_target();
/// The network as TensorRT has parsed it, for viewing.
Target network_target();
/// The ONNX file that an engine would be built from.
Target onnx_file_target();

}  // namespace netgraft::tensorrt
