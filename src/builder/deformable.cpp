#include "builder/deformable.hpp"

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

/// [taps, rows, 1] for axis 0, and [taps, 1, columns] for axis 1: where each tap lies before it moves.
Value* regular_places(Builder& b, Value* offsets, const Window& window, int64_t axis) {
  Ints within;
  for (int64_t tap = 0; tap < element_count(window.kernel); ++tap) {
    const int64_t place = axis == 0 ? tap / window.kernel[1] : tap % window.kernel[1];
    within.push_back((place * window.dilations[axis]) - window.pads[axis]);
  }
  Value* starts = b.mul(positions(b, size_of(b, offsets, 2 + axis), 1 - axis), b.integer(window.strides[axis]));
  return b.cast(b.add(b.unsqueeze(b.ints(within), {1, 2}), starts), offsets->dtype());
}

}  // namespace

Value* convolve_deformably(Builder& b, Value* x, Value* weights, const Deformation& deformation, const Window& window,
                           int64_t groups) {
  require(x->rank() == 4 && window.rank() == 2, "it takes images with two spatial axes");
  const int64_t taps = element_count(window.kernel);
  require(deformation.groups > 0 && !deformation.offsets->dim(1).differs_from(deformation.groups * taps * 2),
          "its offsets have {} channels, which doesn't fit {} groups of {} taps", deformation.offsets->dim(1),
          deformation.groups, taps);
  // Each group of channels is sampled as an image of its own.
  const auto by_group = [&](Value* y) { return merge_axes(b, split_axis(b, y, 1, deformation.groups, -1), 0, 2); };
  Value* shifts = split_axis(b, by_group(deformation.offsets), 1, taps, 2);
  Values coordinates;
  for (const int64_t axis : {1, 0}) {
    Value* place =
        b.op("Add", {b.gather(shifts, b.integer(axis), 2), regular_places(b, deformation.offsets, window, axis)});
    Value* size = b.cast(size_of(b, x, 2 + axis), x->dtype());
    Value* one = b.scalar_like(x, 1);
    coordinates.push_back(merge_axes(b, b.sub(b.div(b.add(times(b, place, 2), one), size), one), 2, 4));
  }
  Value* samples = b.op("GridSample", {by_group(x), stacked_last(b, coordinates)});
  if (deformation.mask != nullptr) {
    samples = b.mul(samples, b.unsqueeze(merge_axes(b, by_group(deformation.mask), 2, 4), {1}));
  }
  Value* depth = b.mul(b.sizes_of(x, {1}), b.integer(taps));
  Value* shape = b.concat({b.sizes_of(x, {0}), depth, b.sizes_of(deformation.offsets, {2, 3})}, 0);
  Value* columns = reshape_to(b, samples, shape);
  return convolve(b, columns, b.unsqueeze(merge_axes(b, weights, 1, 4), {2, 3}), nullptr, plain_window({1, 1}), groups);
}

}  // namespace netgraft
