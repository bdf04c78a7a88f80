// ONNX operators in terms of simpler ones, for the targets that have operators of their own. A target's mapper takes
// the cases that it has an operator for, and leaves the rest to spelled().
#pragma once

#include <optional>

#include "backend/mapping.hpp"

namespace netgraft::spellings {

Mappers control_mappers();
Mappers elementwise_mappers();
Mappers indexing_mappers();
Mappers layer_mappers();
Mappers quantized_product_mappers();
Mappers recurrent_mappers();
Mappers reduction_mappers();
Mappers resize_mappers();
Mappers shape_mappers();
Mappers signal_mappers();
Mappers window_mappers();

/// A bound of a slice, counted from the front, and kept within `lowest` and `highest`.
Value* clamped_place(Builder& b, Value* place, Value* size, Value* lowest, Value* highest);
/// Indices into an axis of `x`, counted from the front.
Value* places_along(Builder& b, Value* indices, Value* x, int64_t axis);
/// For each update of a ScatterND or a ScatterElements, its place in the flattened data.
Value* scattered_places(Mapping& c);
/// The boxes of a NonMaxSuppression, with the lesser corner first. Either axis may come first.
Value* corners_of(Mapping& c);

Window known_window(const Mapping& c);
/// The padding that SAME_UPPER and SAME_LOWER mean, if the sizes decide it.
std::optional<Window> with_stated_pads(const Value* x, Window window);
/// The same node on an image of one row. The first `images` of the inputs get that axis.
Value* as_image(Mapping& c, Values inputs, size_t images);
/// The pads of a ConvTranspose are what is cut from its whole result. Those at the end may be negative.
Window transposed_window(const Mapping& c);
Value* without_padding(Builder& b, Value* y, const Window& window);
/// Any pooling. `pool` takes the maximum for a MaxPool, and otherwise the average, without the padding. It returns null
/// for a window that the target lacks.
Outputs pooling(Mapping& c, Value* (*pool)(Mapping&, Value* x, const Window&));

enum class Sampling : uint8_t {
  /// Each pixel, a power of two times. All the others are bilinear.
  Repeats,
  Starts,
  Corners,
  Centres,
  /// The same, but an axis may end up with one element, which is sampled at its start, or in its middle.
  CentresOrStart,
  CentresOnly,
};
/// Calls `resize` if a Resize is one of these, on the height and width of an image. Either may return null.
Value* plain_resize(Mapping& c, Value* (*resize)(Mapping&, Value* sizes, Sampling));

/// One direction, with its gates in ONNX's order.
struct Direction {
  Value* input_weights;
  Value* state_weights;
  Values biases;
  Value* peepholes;
  Values states;
  Strings activations;
  bool is_reversed;
  /// The attributes of each activation.
  std::vector<Attributes> parameters;
};

Strings usual_activations(const std::string& op);
/// `as_layer` gives the output [T, N, H] and the final states [N, H], or nothing to have the steps spelled out.
Outputs recurrent(Mapping& c, Values (*as_layer)(Mapping&, Value* x, const Direction&));

}  // namespace netgraft::spellings
