#include "formats/keras/read/config.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "formats/keras/read/keras.hpp"
#include "frontend/lowering.hpp"
#include "support/text.hpp"

namespace netgraft::keras {
namespace {

void unwrap(Json& value) {
  if (!value.is_structured()) return;
  for (Json& item : value) unwrap(item);
  const std::string type = text_member(value, "class_name");
  if (type == "__tuple__" || type == "TensorShape") {
    const Json& content = member(value, value.contains("items") ? "items" : "config");
    value = Json(content.is_object() ? member(content, "value") : content);
  } else if (text_member(value, "type") == "ndarray") {
    value = Json(member(value, "value"));
  }
}

/// A function has one name whichever of TensorFlow's modules exports it. Those of version 1 that differ keep theirs.
std::string tensorflow_name(std::string_view function) {
  constexpr auto kUnchanged = std::to_array<std::string_view>(
      {"expand_dims", "floor_div", "gather", "gather_nd", "nn.depth_to_space", "nn.space_to_depth", "norm", "ones_like",
       "pad", "shape", "squeeze", "transpose", "zeros_like"});
  constexpr std::string_view kOld = "compat.v1.";
  if (function.starts_with(kOld) && std::ranges::contains(kUnchanged, function.substr(kOld.size()))) {
    function.remove_prefix(kOld.size());
  }
  for (const std::string_view module : {"math.", "nn.", "linalg.", "__operators__."}) {
    if (function.starts_with(module)) function.remove_prefix(module.size());
  }
  return fmt::format("tf.{}", function == "swish" ? "silu" : function);
}

/// An .h5 file names no modules, but there an operator differs from the layer of its name by having no `trainable`.
bool is_operator(const Layer& layer, int version) {
  const std::string module = text_member(*layer.entry, "module");
  if (!module.empty()) return module.contains(".ops") || module.contains("src.activations");
  return version >= 3 && !layer.config->contains("trainable") && operators().find("ops." + layer.class_name) != nullptr;
}

bool is_from_qkeras(const Json& entry) { return text_member(entry, "module").starts_with("qkeras."); }

void collect_lambdas(Layer& layer, std::vector<Layer*>& found) {
  if (layer.class_name == "Lambda") found.push_back(&layer);
  for (Layer& part : layer.parts) collect_lambdas(part, found);
}

}  // namespace

Json parse_config(std::string_view text) {
  Json config = parse_model_json(text);
  // Many write json.dump(model.to_json(), file), which wraps the JSON in a string.
  if (config.is_string()) config = parse_model_json(config.get<std::string>());
  require(config.is_object(), "the model's JSON is damaged");
  unwrap(config);
  return config;
}

const Json& member(const Json& object, std::string_view key) {
  static const Json kNone;
  const auto found = object.find(key);
  return found != object.end() ? *found : kNone;
}

std::string text_member(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

std::string snake_case(std::string_view name) {
  const auto is_lower = [&](size_t i) { return i < name.size() && name[i] >= 'a' && name[i] <= 'z'; };
  std::string snake;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && name[i] >= 'A' && name[i] <= 'Z' && (is_lower(i - 1) || is_lower(i + 1))) snake += '_';
    snake += name[i];
  }
  return lowercase(snake);
}

std::string numbered(const std::string& stem, int number) {
  return number == 0 ? stem : fmt::format("{}_{}", stem, number);
}

bool is_from_keras(const Json& entry) {
  if (!entry.contains("module")) return true;
  const std::string module = text_member(entry, "module");
  const std::string package = module.substr(0, module.find('.'));
  return package == "keras" || package == "tf_keras" || package == "keras_core" || package == "tensorflow";
}

Layer::Layer(const Json& layer_entry, int version)
    : class_name(text_member(layer_entry, "class_name")), entry(&layer_entry), config(&member(layer_entry, "config")) {
  require(!class_name.empty(), "a layer of the model's JSON has no class_name");
  name = text_member(entry->contains("name") ? *entry : *config, "name");
  // A registered class is written as "package>Name".
  op = class_name.substr(class_name.rfind('>') + 1);
  const bool is_own = is_from_keras(*entry) && (op == class_name || class_name == "Custom>CustomScaleLayer");
  // It is exported under one name, and its weights are filed under the other.
  if (is_own && (op == "GroupQueryAttention" || op == "GroupedQueryAttention")) {
    op = "GroupQueryAttention";
    class_name = "GroupedQueryAttention";
  }
  // Before Keras 2.2.3 a Sequential's config was the list itself.
  const Json& layers = config->is_array() ? *config : option("layers");
  if (is_own && layers.is_array() && (op == "Sequential" || op == "Functional" || op == "Model")) {
    kind = op == "Sequential" ? Kind::Sequential : Kind::Functional;
    std::map<std::string, int> unnamed;
    for (const Json& part_entry : layers) {
      Layer& part = parts.emplace_back(part_entry, version);
      part.is_name_stated = !part.name.empty();
      if (!part.is_name_stated) part.name = numbered(snake_case(part.op), unnamed[part.op]++);
    }
  } else if (is_own && (op == "TFOpLambda" || op == "SlicingOpLambda")) {
    kind = Kind::Operator;
    op = tensorflow_name(text_member(*config, "function"));
  } else if (is_own && (op == "TensorFlowOpLayer" || is_operator(*this, version))) {
    kind = Kind::Operator;
    if (op != "TensorFlowOpLayer") op = "ops." + op;
  } else if (is_own && (op == "TimeDistributed" || op == "SpectralNormalization")) {
    parts.emplace_back(option("layer"), version);
  } else if (op == "Lambda" || operators().find(op) == nullptr) {
    kind = Kind::Custom;
  } else if (!is_own && !is_from_qkeras(*entry)) {
    kind = Kind::Custom;
    op = "Custom" + op;
  }
}

void tell_lambdas_apart(Layer& model) {
  std::vector<Layer*> lambdas;
  collect_lambdas(model, lambdas);
  const auto is_like_first = [&](const Layer* other) {
    return other->option("function") == lambdas[0]->option("function");
  };
  if (std::ranges::all_of(lambdas, is_like_first)) return;
  std::map<std::string, const Json*> functions;
  for (Layer* lambda : lambdas) {
    const Json& function = lambda->option("function");
    lambda->op = "Lambda_" + lambda->name;
    while (*functions.try_emplace(lambda->op, &function).first->second != function) lambda->op += '_';
  }
}

}  // namespace netgraft::keras
