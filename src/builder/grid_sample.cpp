#include "builder/grid_sample.hpp"

#include <algorithm>

#include "builder/arithmetic.hpp"
#include "builder/rounding.hpp"
#include "builder/tensors.hpp"

namespace netgraft {
namespace {

/// The grid moved to the centres of the nearest pixels, for unaligned corners.
Value* snapped_grid(Builder& b, Value* x, Value* grid, const GridSampling& sampling) {
  Ints axes = spatial_axes(x);
  std::ranges::reverse(axes);
  Value* sizes = b.cast(b.sizes_of(x, axes), grid->dtype());
  Value* one = b.scalar_like(grid, 1);
  Value* span = sampling.aligns_corners ? b.sub(sizes, one) : sizes;
  Value* margin = b.scalar_like(grid, sampling.aligns_corners ? 0 : 0.5);
  Value* places = b.sub(b.mul(b.add(grid, one), times(b, span, 0.5)), margin);
  if (sampling.padding == "reflection") {
    Value* period = b.op("Max", {times(b, span, 2), one});
    Value* phase = truncated_modulo(b, b.op("Abs", {b.add(places, margin)}), period);
    places = b.sub(b.op("Min", {phase, b.sub(period, phase)}), margin);
  }
  Value* nearest = sampling.rounds_to_even ? b.op("Round", {places}) : rounded_away(b, places);
  return b.sub(b.div(b.add(times(b, nearest, 2), one), sizes), one);
}

}  // namespace

Value* sample_grid(Builder& b, Value* x, Value* grid, GridSampling sampling) {
  // ONNX rounds before it reflects, and frameworks afterwards, so they part at a point between two pixels.
  if (sampling.mode == "nearest" && (sampling.padding == "reflection" || !sampling.rounds_to_even)) {
    grid = snapped_grid(b, x, grid, sampling);
    sampling.aligns_corners = false;
    if (sampling.padding == "reflection") sampling.padding = "border";
  }
  return b.op(
      "GridSample", {x, grid},
      {{"align_corners", sampling.aligns_corners}, {"mode", sampling.mode}, {"padding_mode", sampling.padding}});
}

}  // namespace netgraft
