// What LiteRT's GPU path and TFLite Micro don't take.
#pragma once

#include "backend/target.hpp"

namespace netgraft::tflite {

std::vector<Caveats> caveats_of(const Graph& graph);

}  // namespace netgraft::tflite
