// What the operators on images share.
#pragma once

#include <optional>

#include "builder/tensors.hpp"
#include "builder/windows.hpp"
#include "frontend/context.hpp"

namespace netgraft::paddle {

/// The first operand as [N, C, ...], and such a result in the operator's own layout again.
Value* image_input(Context& c);
Value* in_layout(Context& c, Value* image);

/// From the attributes strides, dilations, paddings and padding_algorithm.
Window read_window(Context& c, const Ints& kernel);
/// The window with SAME padding spelled out, if the sizes of `image` decide it.
std::optional<Window> with_known_padding(const Value* image, const Window& window);

}  // namespace netgraft::paddle
