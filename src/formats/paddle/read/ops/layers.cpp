#include "formats/paddle/read/ops/layers.hpp"

#include "formats/paddle/read/ops/arguments.hpp"

namespace netgraft::paddle {

Value* image_input(Context& c) { return is_channels_last(c) ? c.channels_first(c.input(0)) : c.input(0); }

Value* in_layout(Context& c, Value* image) { return is_channels_last(c) ? c.channels_last(image) : image; }

Window read_window(Context& c, const Ints& kernel) {
  Window window = plain_window(kernel);
  const size_t rank = kernel.size();
  window.strides = c.ints_attr("strides", window.strides);
  const Ints dilations = c.ints_attr("dilations", window.dilations);
  const Ints paddings = c.ints_attr("paddings", Ints(rank, 0));
  const std::string algorithm = c.choice_attr("padding_algorithm", {"EXPLICIT", "SAME", "VALID"});
  if (algorithm == "SAME") {
    // Paddle drops the dilation here.
    window.auto_pad = "SAME_UPPER";
    return window;
  }
  window.dilations = dilations;
  if (algorithm == "VALID") return window;
  // One number for each axis, or a pair.
  const bool is_paired = paddings.size() == 2 * rank;
  require(is_paired || paddings.size() == rank, "its paddings don't fit a kernel of rank {}", rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    window.pads[axis] = paddings[is_paired ? 2 * axis : axis];
    window.pads[rank + axis] = paddings[is_paired ? (2 * axis) + 1 : axis];
  }
  return window;
}

std::optional<Window> with_known_padding(const Value* image, const Window& window) {
  require(spatial_axes(image).size() == window.rank(), "its kernel doesn't fit shape {}", to_string(image->shape()));
  auto portable = portable_window(image, window);
  return portable && !portable->pads_automatically() ? portable : std::nullopt;
}

}  // namespace netgraft::paddle
