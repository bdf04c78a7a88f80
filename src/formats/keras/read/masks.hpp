// Which masks a standard layer takes, and which it passes on.
#pragma once

#include "formats/keras/read/arguments.hpp"

namespace netgraft::keras {

/// Whether the layer's call has an argument `mask`.
bool takes_mask(const Layer& layer);
/// Adds the masks that the layer reads to its operands, where the call doesn't name others.
void attach_masks(const Layer& layer, Arguments& arguments, int version);
/// The first result of `node` with its mask. A mask that the layer computes becomes the node's second output.
Flow first_result(const Layer& layer, const Arguments& arguments, Node& node, int version);
/// Whether the operator returns the very tensor that it is given, mask and all, if it has nothing to do.
bool may_return_its_input(const Layer& layer);
/// The `result` of such an operator, with the mask of `input` if translation finds that it had nothing to do.
Flow with_mask_if_unchanged(Graph& graph, const Flow& input, Value* result, int version);

}  // namespace netgraft::keras
