#pragma once

namespace onnx {
class ModelProto;
}

namespace netgraft {

/// The inference of ONNX's full check, with the same verdict, in linear time. It throws what libonnx throws.
void infer_strictly(onnx::ModelProto& model);

}  // namespace netgraft
