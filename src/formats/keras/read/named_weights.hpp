#pragma once

#include <map>

#include "formats/keras/read/config.hpp"

namespace netgraft::keras {

/// For weights that have no order, but names such as "dense_1/kernel". Throws if one belongs to no layer, or to
/// several.
void assign_named_weights(Layer& model, const std::map<std::string, Tensor>& weights, Graph& graph);

}  // namespace netgraft::keras
