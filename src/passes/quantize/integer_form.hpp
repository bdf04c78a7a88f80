// Runtimes want quantised layers in different forms.
#pragma once

#include <cstdint>

namespace netgraft {

enum class IntegerForm : uint8_t {
  /// Standard operators, symmetric, with floats between the layers, and with weights that saturate no processor.
  Portable,
  /// The same with all 8 bits for weights.
  Engine,
  /// ONNX Runtime's own operators, and unsigned activations on both sides of each convolution.
  Runtime,
};

}  // namespace netgraft
