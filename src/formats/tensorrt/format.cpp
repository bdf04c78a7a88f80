#include "backend/format.hpp"

#include "formats/tensorrt/read/engine_source.hpp"
#include "formats/tensorrt/write/target.hpp"

namespace netgraft {

Format tensorrt_format() {
  return {.frontend = tensorrt::engine_frontend(),
          .targets = {tensorrt::engine_target(), tensorrt::network_target(), tensorrt::onnx_file_target()},
          .example = "model.keras -o model.engine --int8 --load-inputs images/ --image-scale 1/255"};
}

}  // namespace netgraft
