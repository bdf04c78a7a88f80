// The copies of tensors that the format and LiteRT's planning of memory need.
#pragma once

#include "builder/builder.hpp"
#include "formats/tflite/scales.hpp"

namespace netgraft::tflite {

using ScalesByValue = std::unordered_map<const Value*, Scales>;

/// Returns the scales of all tensors that have any.
ScalesByValue add_copies(Graph& graph);
Value* copy_of(Builder& b, Value* x, const ScalesByValue& scales);

}  // namespace netgraft::tflite
