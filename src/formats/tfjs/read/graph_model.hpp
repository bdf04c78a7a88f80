#pragma once

#include "formats/tfjs/read/weights.hpp"
#include "frontend/frontend.hpp"

namespace netgraft::tfjs {

/// A GraphDef as JSON, whose constants are among the weights. It goes to TensorFlow's reader.
Model read_graph_model(const ModelJson& model, const Weights& weights, const ReadRequest& request);

}  // namespace netgraft::tfjs
