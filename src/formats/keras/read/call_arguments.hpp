// What the arguments of a layer's call mean: which there may be, how a dict meets a model's inputs, and `training`.
#pragma once

#include <string>
#include <vector>

#include "formats/keras/read/arguments.hpp"

namespace netgraft::keras {

/// Reads an object from arguments_of(). The first argument becomes "0" even if it was passed by keyword, and for a
/// model the inputs and the masks become flat lists. `outer` is the phase of the model that makes the call.
/// Throws if the layer is given an argument that it is not known to take.
Arguments read_call(const Layer& layer, Json given, const Arguments::Resolver& resolve, Phase outer, int version);

/// The sorted keys of a dict of tensors. Empty for anything else.
Strings keys_of(const Json& tensors);
/// For each input of `model`, the place of its key among `keys`. Empty if Keras goes by position.
std::vector<size_t> places_by_name(const Layer& model, const Strings& keys, int version);

/// Whether `training` changes what the layer itself computes.
bool has_training_behavior(const Layer& layer);

}  // namespace netgraft::keras
