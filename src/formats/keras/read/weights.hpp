#pragma once

#include "formats/keras/read/config.hpp"
#include "formats/keras/read/hdf5.hpp"

namespace netgraft::keras {

/// Gives each layer of `model` its weights, as constants of `graph`. The file may have the layout of .h5, which lists
/// them under the layers' names, or that of .keras, which files them by class and count. With `may_go_by_order`,
/// a list whose names don't fit is taken in its order, as Keras's load_weights() takes it.
void assign_weights(Layer& model, const Hdf5File& file, int version, bool may_go_by_order, Graph& graph);
/// Whether it is a standard layer that has weights of its own.
bool needs_weights(const Layer& layer);

}  // namespace netgraft::keras
