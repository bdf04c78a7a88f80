// Keras 1's models, brought into the form of Keras 2.
#pragma once

#include "formats/keras/read/config.hpp"

namespace netgraft::keras {

/// For a file that states no release.
bool has_keras_1_options(const Json& model);
/// Renames the classes and options. `release` is the file's keras_version, which may be empty.
void upgrade_keras_1_config(Json& model, std::string_view release);
/// Rearranges the weights that the layers have been given.
void upgrade_keras_1_weights(Layer& model, Graph& graph);

/// Theano convolves where TensorFlow correlates, and pads otherwise. Flips the kernels, and throws for what still
/// differs.
void convert_from_theano(Layer& model, Graph& graph);

}  // namespace netgraft::keras
