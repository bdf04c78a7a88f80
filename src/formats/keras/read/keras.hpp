// Keras's .keras and .h5 files, as a Frontend.
#pragma once

#include <string_view>

#include "frontend/frontend.hpp"

namespace netgraft::keras {

/// The way out for a model that needs its Python code.
inline constexpr std::string_view kHowToExport =
    "load the model in Keras, export a SavedModel with model.export(path), or in old releases with "
    "tf.saved_model.save(model, path), and convert that";

bool recognizes(const Path& path);
Model read(const ReadRequest& request);
const OperatorTable& operators();

}  // namespace netgraft::keras
