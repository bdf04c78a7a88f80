// Keras's .keras and .h5 files, as a Frontend.
#pragma once

#include <string_view>

#include "frontend/frontend.hpp"
#include "support/model_json.hpp"

namespace netgraft::keras {

/// The way out for a model that needs its Python code.
inline constexpr std::string_view kHowToExport =
    "load the model in Keras, export a SavedModel with model.export(path), or in old releases with "
    "tf.saved_model.save(model, path), and convert that";

bool recognizes(const Path& path);
Model read(const ReadRequest& request);
/// For a config whose weights have names such as "dense_1/kernel". `version` is that of Keras, or empty.
Model read_with_named_weights(const ModelJson& config, const std::string& version,
                              const std::map<std::string, Tensor>& weights, const ReadRequest& request);
/// For what either of them gives.
std::unique_ptr<Source> source_of(Model model, const ReadRequest& request);
const OperatorTable& operators();

}  // namespace netgraft::keras
