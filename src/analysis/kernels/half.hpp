// Kernels between float32 weights and those of 16 bits. They read their source in pieces.
#pragma once

#include "ir/tensor.hpp"

namespace netgraft {

/// Absolute values, among the finite elements above some floor. Both are 0 if there is none.
struct Magnitudes {
  double least = 0;
  double greatest = 0;
};
Magnitudes magnitudes_of(const Tensor& floats, float floor = 0);

/// Finite elements are brought within plus and minus `limit`.
Tensor saturated(const Tensor& floats, float limit);

/// Rounded to the nearest Float16 or BFloat16, ties to even. What is finite stays finite.
Tensor halved(const Tensor& floats, DType dtype);

/// Float16 or BFloat16 as float32.
Tensor doubled(const Tensor& halves);

}  // namespace netgraft
