// Turns float operators into integer ones, by LiteRT's rules for scales and zero points.
#pragma once

#include <unordered_set>

#include "backend/own_precision.hpp"
#include "formats/tflite/scales.hpp"

namespace netgraft::tflite {

/// For a graph in floats. Tensors are known by their names, and nodes by those of their first results.
struct Calibrated {
  const Extents& extents;
  std::unordered_set<std::string> in_floats;
  /// Older runtimes, Micro among them, compute such a dense layer wrongly or not at all.
  bool scales_dense_channels = false;
};

/// Those of int8 that cover an extent, and hold 0 exactly.
Scales scales_covering(Extent extent);

/// Without `calibrated`, it takes the operators between a DEQUANTIZE and a QUANTIZE, and keeps their scales.
void fold_into_integers(Graph& graph, const Calibrated* calibrated = nullptr);

}  // namespace netgraft::tflite
