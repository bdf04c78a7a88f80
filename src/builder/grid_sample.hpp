// Sampling images [N, C, ...] at the points of a grid [N, ..., spatial axes], which lists the last axis first.
#pragma once

#include <string>

#include "builder/builder.hpp"

namespace netgraft {

struct GridSampling {
  /// As GridSample names them.
  std::string mode;
  std::string padding;
  bool aligns_corners;
  /// Which is the nearest of two pixels: the even one, or else the one further from pixel 0.
  bool rounds_to_even = true;
};

Value* sample_grid(Builder& b, Value* x, Value* grid, GridSampling sampling);

}  // namespace netgraft
