#pragma once

#include "frontend/context.hpp"

namespace netgraft::tensorflow {

/// The operands of any SpaceToBatch or BatchToSpace, with an entry for every axis.
struct Blocks {
  Value* x;
  Ints sizes;
  /// The paddings or crops, as int64: all the begins, then all the ends.
  Value* margins;
};
Blocks blocks_of(Context& c, const Node& node);
/// Pads by the positive amounts and crops by the negative ones, each known amount in the form that runtimes prefer.
Value* pad_or_crop(Builder& b, Value* x, Value* amounts);

/// TensorFlow writes a dilated convolution as SpaceToBatch, a plain one, and BatchToSpace. Null for anything else.
Value* as_dilated_convolution(Context& c, const Blocks& joined);

}  // namespace netgraft::tensorflow
