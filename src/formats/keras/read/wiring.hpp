#pragma once

#include "formats/keras/read/config.hpp"

namespace netgraft::keras {

/// Adds the inputs and outputs of `model` to `graph`, and a node for each call of a layer. Nested models are inlined,
/// and masks, which Keras passes on unseen, become operands.
void wire(const Layer& model, int version, Graph& graph);

}  // namespace netgraft::keras
