#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// The copy shares the weights, so it costs only as much as the graph.
Model copy_model(const Model& model);

}  // namespace netgraft
