#pragma once

#include "builder/windows.hpp"

namespace netgraft {

struct Deformation {
  /// [N, groups * taps * 2, rows, columns]: how far down and right each tap of each window moves.
  Value* offsets;
  /// [N, groups * taps, rows, columns]: the weight of each tap. May be null.
  Value* mask;
  /// The channels fall into so many groups, each with offsets of its own.
  int64_t groups;
};

/// A deformable convolution of images [N, C, H, W], as sampling and a product: few runtimes have DeformConv.
Value* convolve_deformably(Builder& b, Value* x, Value* weights, const Deformation& deformation, const Window& window,
                           int64_t groups);

}  // namespace netgraft
