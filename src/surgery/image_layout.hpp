// Whether the images at a model's interface have their channels first or last.
#pragma once

#include <cstdint>
#include <optional>

#include "ir/model.hpp"

namespace netgraft {

enum class ImageLayout : uint8_t { ChannelsFirst, ChannelsLast };

/// For an input of rank 4, of a source graph or an ONNX one. Its use decides, and failing that its shape.
std::optional<ImageLayout> layout_of_input(const Value& input);

/// Makes the NHWC inputs and outputs of an inferred ONNX model NCHW.
void make_interface_channels_first(Model& model);

}  // namespace netgraft
