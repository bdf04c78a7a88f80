// Lambda layers, whose Python code the file holds as bytecode.
#pragma once

#include "formats/keras/read/config.hpp"

namespace netgraft::keras {

/// The reader's notes: the layer's function as JSON, and whether its result goes to a layer that takes just one.
inline constexpr const char* kFunction = "_function";
inline constexpr const char* kGivesOneTensor = "_gives_one_tensor";

/// Gives the node what its translator needs, or says why it has none. `release` is the file's keras_version.
void attach_function(Node& node, const Layer& layer, std::string_view release);

}  // namespace netgraft::keras
