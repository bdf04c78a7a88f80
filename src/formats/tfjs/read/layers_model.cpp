#include "formats/tfjs/read/layers_model.hpp"

#include "formats/keras/read/config.hpp"
#include "formats/keras/read/keras.hpp"

namespace netgraft::tfjs {
namespace {

/// TF.js writes null for an option that has its default, and its GRU is Keras's first.
void state_defaults(ModelJson& entry) {
  if (!entry.is_structured()) return;
  if (entry.contains("class_name") && entry.contains("config") && entry["config"].is_object()) {
    ModelJson& config = entry["config"];
    std::erase_if(config.get_ref<ModelJson::object_t&>(), [](const auto& option) { return option.second.is_null(); });
    if (entry["class_name"] == "GRU" || entry["class_name"] == "GRUCell") config.emplace("reset_after", false);
  }
  for (ModelJson& part : entry) state_defaults(part);
}

}  // namespace

Model read_layers_model(const ModelJson& topology, const Weights& weights, const ReadRequest& request) {
  ModelJson config = keras::parse_config(topology.value("model_config", topology).dump());
  std::string version = keras::text_member(topology, "keras_version");
  if (version.starts_with("tfjs")) {
    state_defaults(config);
    version = "2.2.4";
  }
  return keras::read_with_named_weights(config, version, weights, request);
}

}  // namespace netgraft::tfjs
