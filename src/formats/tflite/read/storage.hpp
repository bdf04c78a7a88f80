// How the numbers of a TFLite model are best stored in ONNX. Neither function changes a value.
#pragma once

#include "ir/model.hpp"

namespace netgraft::tflite {

/// Moves int8 activations inside the model, and the weights that they are multiplied by, to uint8. ONNX Runtime on x86
/// fuses int8 activations only if they have one reader, and without VNNI its products with int8 weights saturate.
void store_unsigned(Model& model);
/// Besides, weights that float16 holds exactly are stored so, behind a Cast that runtimes fold when they load it.
void store_unsigned_and_halved(Model& model);

}  // namespace netgraft::tflite
