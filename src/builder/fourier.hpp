// Fourier transforms. A signal has a last axis of 1 if it is real, and of 2 for the parts of a complex one.
// Axes are counted from the front, lengths are int64 scalars, and nothing is scaled.
#pragma once

#include "builder/builder.hpp"

namespace netgraft {

/// Part 0 is the real one.
Value* part_of(Builder& b, Value* signal, int64_t part);
/// `is_halved` asks for the first_half() alone. Below opset 17 the axis must be short and have a fixed size.
Value* transform_axis(Builder& b, int target_opset, Value* signal, int64_t axis, bool is_inverse,
                      bool is_halved = false);
/// The bins that determine a real signal.
Value* first_half(Builder& b, Value* spectrum, int64_t axis);
/// The opposite, for a real signal of that length.
Value* whole_spectrum(Builder& b, Value* half, int64_t axis, Value* length);

}  // namespace netgraft
