#pragma once

#include "formats/keras/read/config.hpp"
#include "frontend/state.hpp"

namespace netgraft::keras {

struct WiringSettings {
  /// 2 or 3, and the file's keras_version, which may be empty.
  int version;
  std::string release;
  bool freezes_state = false;
};

/// Adds the inputs and outputs of `model` to `graph`, and a node for each call of a layer. Nested models are inlined,
/// and masks, which Keras passes on unseen, become operands.
/// Returns the state of stateful layers, which has become further inputs and outputs.
std::vector<State> wire(const Layer& model, const WiringSettings& settings, Graph& graph);

}  // namespace netgraft::keras
