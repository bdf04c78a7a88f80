#include "formats/onnx/onnx.hpp"

namespace netgraft {

Format onnx_format() {
  return {.frontend = onnx_frontend(),
          .targets = {onnx_target(), onnxruntime_target()},
          .example = "model.onnx -o simplified.onnx"};
}

}  // namespace netgraft
