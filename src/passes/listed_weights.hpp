// Weights that an ONNX file also lists as inputs. From IR version 4 on, that lets a caller override them.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

/// Whether the model's exporter listed all weights without being asked to, as IR version 3 had demanded.
bool lists_weights_by_habit(const Model& model);
size_t listed_weight_count(const Graph& graph);
/// Makes them constants, and takes them out of the inputs.
void freeze_listed_weights(Graph& graph);

}  // namespace netgraft
