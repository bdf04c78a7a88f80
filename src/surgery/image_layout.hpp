// Whether the images at a model's interface have their channels first or last.
#pragma once

#include <cstdint>
#include <optional>

#include "ir/model.hpp"

namespace netgraft {

enum class ImageLayout : uint8_t { ChannelsFirst, ChannelsLast };

/// For an input of rank 4 of an ONNX graph. Its use decides, and failing that its shape.
std::optional<ImageLayout> layout_of_input(const Value& input);
/// For a shape of rank 4 that has as few channels as a picture at one end, and not at the other.
std::optional<ImageLayout> layout_of_picture(const Shape& shape);

/// From the other layout.
inline Ints permutation_to(ImageLayout layout) {
  return layout == ImageLayout::ChannelsFirst ? Ints{0, 3, 1, 2} : Ints{0, 2, 3, 1};
}

/// Gives the images among the inputs and outputs of an inferred ONNX model that layout. Returns the names of those that
/// had the other.
Strings turn_interface(Model& model, ImageLayout wanted);
/// From NHWC to NCHW, for one that the user names, with or without ":0". Returns its full name.
std::string make_channels_first(Model& model, const std::string& name);

}  // namespace netgraft
