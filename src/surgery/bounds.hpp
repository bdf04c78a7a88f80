// Data-dependent sizes, for which TensorRT needs an upper bound.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "ir/model.hpp"

namespace netgraft {

/// The computed tensors of an inferred graph whose content sets the size of a Range, Pad, Tile, Expand or Resize,
/// follows neither from constants nor from shapes, and doesn't come from a Min.
Values unbounded_size_tensors(const Graph& graph);

/// Tensors and their bounds. The entry without a name is for all other unbounded tensors.
using UpperBounds = std::vector<std::pair<std::string, int64_t>>;
/// Caps tensors of an inferred model with Min nodes.
void set_upper_bounds(Model& model, const UpperBounds& bounds);

}  // namespace netgraft
