// Runtimes add up a window, or blend pixels, in another order than TensorFlow. That moves the last bit, which is a
// whole step once the result is rounded: means and blends of whole numbers often lie exactly where rounding changes.
#pragma once

#include "builder/windows.hpp"
#include "frontend/context.hpp"

namespace netgraft::tensorflow {

/// Set by a reader that builds on TensorFlow's operators, where it rounds the result itself.
inline constexpr const char* kIsRounded = "_is_rounded";

/// Whether the node's result is quantised, rounded or cast to an integer before another layer reads it.
bool is_rounded_later(Context& c);

/// average_pool(), with each window added up element by element. `x` is [N, C, ...].
Value* average_in_order(Context& c, Value* x, const Window& window);

}  // namespace netgraft::tensorflow
