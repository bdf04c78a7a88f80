// QKeras's quantisers, as of its release 0.9. They round in floats.
#pragma once

#include "formats/keras/read/ops/call.hpp"

namespace netgraft::keras {

/// Whether the attribute `option` names one.
bool names_quantizer(Context& c, const std::string& option);
/// Applies the quantiser that `option` gives as an object, or as text such as "quantized_bits(4, 0, 1)".
Value* quantized(Context& c, Value* x, const std::string& option);
/// A weight of one of QKeras's layers as the layer uses it. Those of other layers stay as they are.
Value* with_its_quantizer(Context& c, Value* weight, size_t index);

}  // namespace netgraft::keras
