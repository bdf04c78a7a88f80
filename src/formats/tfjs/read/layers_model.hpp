#pragma once

#include "formats/tfjs/read/weights.hpp"
#include "frontend/frontend.hpp"

namespace netgraft::tfjs {

/// A Keras config, from Keras or from TF.js itself. It goes to Keras's reader.
Model read_layers_model(const ModelJson& topology, const Weights& weights, const ReadRequest& request);

}  // namespace netgraft::tfjs
