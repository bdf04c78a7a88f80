#include "formats/keras/read/call_arguments.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "formats/keras/read/keras.hpp"
#include "formats/keras/read/masks.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::keras {
namespace {

bool is_leaf(const Json& value) { return !value.is_structured() || reference_in(value).has_value(); }

void collect_leaves(const Json& value, Json& leaves) {
  if (is_leaf(value)) {
    leaves.push_back(value);
    return;
  }
  for (const Json& item : value) collect_leaves(item, leaves);
}

/// In the order in which Keras flattens them, with None kept.
Json leaves_of(const Json& value) {
  Json leaves = Json::array();
  collect_leaves(value, leaves);
  return leaves;
}

/// Keras 3's predict() overrides `training`. Keras 2's leaves it as the call has it, and tests its truth.
Phase phase_of(const Json& training, Phase outer, int version) {
  if (version >= 3 || training.is_null()) return outer;
  if (training.is_boolean()) return training == true ? Phase::Training : Phase::Inference;
  if (training.is_number()) return training != 0 ? Phase::Training : Phase::Inference;
  return Phase::ChosenAtRunTime;
}

void make_first_positional(Json& given) {
  for (const char* keyword : {"inputs", "sequences", "data"}) {
    if (given.contains("0") || !given.contains(keyword)) continue;
    given["0"] = Json(given[keyword]);
    given.erase(keyword);
  }
}

/// Whether the layer is a model, or passes its call on to another layer.
bool delegates(const Layer& layer) { return layer.is_model() || !layer.parts.empty(); }

/// Options and arguments become attributes alike, so a translator could take one for the other.
bool takes_argument(const Layer& layer, const std::string& name) {
  if (name == "0") return true;
  if (name == "mask") return delegates(layer) || takes_mask(layer);
  if (delegates(layer)) return false;
  // The translator answers for these, and no layer has an option of such a name.
  constexpr auto kKeywords = std::to_array<std::string_view>(
      {"attention_mask", "count_weights", "initial_state", "key", "key_mask", "query", "query_mask",
       "return_attention_scores", "use_causal_mask", "value", "value_mask"});
  return parse_integer(name).has_value() || std::ranges::contains(kKeywords, name);
}

void require_known_arguments(const Layer& layer, const Json& given) {
  for (const auto& [name, value] : given.items()) {
    const bool is_none = std::ranges::all_of(leaves_of(value), &Json::is_null);
    require(is_none || takes_argument(layer, name),
            "the layer '{}' is called with the argument '{}', which is not supported; {}", layer.name, name,
            kHowToExport);
  }
}

/// In the order of the model's inputs. Only Keras 2 matches a dict of masks by name.
Json masks_for(const Layer& model, const Json& masks, int version) {
  Json leaves = leaves_of(masks);
  const std::vector<size_t> places = places_by_name(model, keys_of(masks), version);
  if (version >= 3 || places.empty()) return leaves;
  Json ordered = Json::array();
  for (const size_t place : places) ordered.push_back(leaves[place]);
  return ordered;
}

/// Cells and wrapped layers have options of their own.
bool drops_out(const Json& config) {
  if (!config.is_structured()) return false;
  for (const char* rate : {"dropout", "recurrent_dropout"}) {
    if (member(config, rate).is_number() && member(config, rate) != 0) return true;
  }
  return std::ranges::any_of(config, drops_out);
}

}  // namespace

Arguments read_call(const Layer& layer, Json given, const Arguments::Resolver& resolve, Phase outer, int version) {
  Arguments arguments(resolve);
  arguments.phase = phase_of(member(given, "training"), outer, version);
  given.erase("training");
  given.erase("name");
  // An operator's translator, or the user's, reads whatever it is given.
  if (layer.kind == Layer::Kind::Standard || layer.is_model()) {
    make_first_positional(given);
    require_known_arguments(layer, given);
  }
  if (layer.is_model() || layer.is("TimeDistributed")) {
    arguments.input_keys = keys_of(member(given, "0"));
    given["0"] = leaves_of(member(given, "0"));
    require(references_in(given["0"]).size() == given["0"].size(),
            "the layer '{}' is called with a constant or None among its inputs, which is not supported; {}", layer.name,
            kHowToExport);
    const auto is_constant = [](const Json& leaf) { return !leaf.is_null() && !reference_in(leaf); };
    require(std::ranges::none_of(leaves_of(member(given, "mask")), is_constant),
            "the layer '{}' is called with a constant mask, which is not supported; {}", layer.name, kHowToExport);
  }
  if (layer.is_model() && !member(given, "mask").is_null()) given["mask"] = masks_for(layer, given["mask"], version);
  for (const auto& [name, value] : given.items()) arguments.add(name, value);
  // In Keras 2, `mask=None` hides the masks that the inputs carry. Keras 3 takes it for no argument.
  if (version == 2 && given.contains("mask") && given["mask"].is_null() && layer.kind != Layer::Kind::Operator) {
    for (auto& [name, flow] : arguments.operands) flow = {flow.value};
  }
  return arguments;
}

Strings keys_of(const Json& tensors) {
  Strings keys;
  if (is_leaf(tensors) || !tensors.is_object() || !std::ranges::all_of(tensors, is_leaf)) return keys;
  for (const auto& [key, tensor] : tensors.items()) keys.push_back(key);
  return keys;
}

std::vector<size_t> places_by_name(const Layer& model, const Strings& keys, int version) {
  Strings names;
  const Json& inputs = model.option("input_layers");
  if (model.kind == Layer::Kind::Sequential) {
    if (!model.parts.empty() && model.parts[0].is("InputLayer")) names = {model.parts[0].name};
  } else if (inputs.is_object()) {
    // Keras 3 pairs two dicts in the order of their keys, whatever those are.
    if (version == 2) names = keys_of(inputs);
  } else if (is_leaf(inputs) || std::ranges::all_of(inputs, is_leaf)) {
    for (const Reference& input : references_in(inputs)) names.push_back(input.layer);
  }
  std::vector<size_t> places;
  for (const std::string& name : names) {
    const auto key = std::ranges::lower_bound(keys, name);
    if (key == keys.end() || *key != name) return {};
    places.push_back(key - keys.begin());
  }
  return places;
}

bool has_training_behavior(const Layer& layer) {
  if (layer.kind == Layer::Kind::Custom || layer.is("SpectralNormalization")) return true;
  if (layer.kind != Layer::Kind::Standard || delegates(layer)) return false;
  if (layer.op.contains("Dropout")) return layer.option("rate") != 0;
  if (layer.op == "BatchNormalization") return layer.option("trainable") != false;
  return layer.op.starts_with("Random") || layer.op == "GaussianNoise" || layer.op == "StochasticDepth" ||
         drops_out(*layer.config);
}

}  // namespace netgraft::keras
