#include "formats/keras/read/named_weights.hpp"

#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::keras {
namespace {

struct NamedLayer {
  Layer* layer;
  /// Those of the models round it.
  Strings outer_names;
};
using NamedLayers = std::multimap<std::string, NamedLayer, std::less<>>;

/// A wrapped layer's weights go by its own name, or by its wrapper's.
void list_layers(Layer& layer, Strings outer_names, NamedLayers& layers) {
  if (layer.is_model()) {
    outer_names.push_back(layer.name);
    for (Layer& part : layer.parts) list_layers(part, outer_names, layers);
    return;
  }
  Layer* owner = &layer;
  while (!owner->parts.empty() && !owner->parts[0].is_model()) owner = owner->parts.data();
  if (!owner->parts.empty()) return list_layers(owner->parts[0], outer_names, layers);
  layers.emplace(layer.name, NamedLayer{owner, outer_names});
  if (owner->name != layer.name) layers.emplace(owner->name, NamedLayer{owner, outer_names});
  if (!layer.is("Bidirectional")) return;
  for (const char* side : {"forward_", "backward_"})
    layers.emplace(side + text_member(layer.unwrapped_config(), "name"), NamedLayer{owner, outer_names});
}

Layer& owner_of(const std::string& name, const NamedLayers& layers) {
  const std::vector<std::string_view> steps = split(name, '/');
  const auto is_in_name = [&](const std::string& model) { return std::ranges::contains(steps, model); };
  // The outermost step that names a layer, since the parts of that may be called like other layers.
  for (const std::string_view step : steps | std::views::take(steps.size() - 1)) {
    std::multimap<int64_t, Layer*, std::greater<>> by_fit;
    for (auto [entry, end] = layers.equal_range(step); entry != end; ++entry)
      by_fit.emplace(std::ranges::count_if(entry->second.outer_names, is_in_name), entry->second.layer);
    if (by_fit.empty()) continue;
    require(by_fit.count(by_fit.begin()->first) == 1,
            "the weight '{}' could belong to several layers; give them names of their own", name);
    return *by_fit.begin()->second;
  }
  fail("the weight '{}' belongs to no layer of the model", name);
}

/// Sorts as Keras creates a layer's weights: by its parts, and within each by their kinds.
std::tuple<int64_t, std::string, int64_t> rank_of(const std::string& name) {
  constexpr auto kParts =
      std::to_array<std::string_view>({"forward_", "backward_", "/query/", "/key/", "/value/", "/attention_output/"});
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"kernel", "depthwise_kernel", "pointwise_kernel", "recurrent_kernel", "embeddings", "alpha", "scale",
       "concat_score_weight", "gamma", "bias", "beta", "moving_mean", "moving_variance", "mean", "variance", "count"});
  const std::string path = "/" + std::string(without_port(name));
  const size_t last = path.rfind('/');
  const auto* kind = std::ranges::find(kKinds, path.substr(last + 1));
  require(kind != kKinds.end(), "the weight '{}' is of no kind that a standard layer has", name);
  const auto* part = std::ranges::find_if(kParts | std::views::reverse, [&](std::string_view step) {
                       return path.contains(step);
                     }).base();
  return {part - kParts.begin(), path.substr(0, last), kind - kKinds.begin()};
}

}  // namespace

void assign_named_weights(Layer& model, const std::map<std::string, Tensor>& weights, Graph& graph) {
  NamedLayers layers;
  list_layers(model, {}, layers);
  std::map<Layer*, Strings> names;
  for (const auto& [name, tensor] : weights) names[&owner_of(name, layers)].push_back(name);
  std::map<std::string, Value*> constants;
  for (const auto& [name, tensor] : weights) constants[name] = graph.add_constant(tensor, name);
  for (auto& [layer, own] : names) {
    if (layer->kind == Layer::Kind::Standard) {
      std::ranges::sort(own, [](const std::string& a, const std::string& b) {
        const auto [part, path, kind] = rank_of(a);
        const auto [other_part, other_path, other_kind] = rank_of(b);
        if (part != other_part) return part < other_part;
        return path != other_path ? naturally_before(path, other_path) : kind < other_kind;
      });
    }
    for (const std::string& name : own) layer->weights.push_back(constants[name]);
  }
}

}  // namespace netgraft::keras
