#include "formats/keras/read/schedule.hpp"

#include <algorithm>
#include <ranges>

#include "platform/error.hpp"

namespace netgraft::keras {

Schedule::Schedule(const Layer& model, int version)
    : inputs(references_in(model.option("input_layers"))),
      outputs(references_in(model.option("output_layers"))),
      version_(version) {
  require(!inputs.empty() && !outputs.empty(), "the model '{}' has no inputs or no outputs", model.name);
  for (const Layer& layer : model.parts) {
    const size_t first = calls.size();
    if (layer.is("InputLayer")) calls.push_back({&layer, 0, Json::object()});
    for (const Json& call : member(*layer.entry, "inbound_nodes")) {
      calls.push_back({&layer, calls.size() - first, arguments_of(call, layer)});
    }
    const Span span{first, calls.size() - first, version == 2 && layer.is_model() ? 1 : 0};
    require(spans_.emplace(layer.name, span).second, "two layers of '{}' are named '{}'", model.name, layer.name);
    // Keras 3 counts a functional model's calls from 1, but only among the outputs.
    for (Reference& output : outputs) {
      if (version >= 3 && layer.kind == Layer::Kind::Functional && output.layer == layer.name) --output.call;
    }
  }
  // Keras 2 counts the making of some nested models as their first call. Every call is used, so the lowest tells.
  std::vector<Reference> used = outputs;
  for (const Call& call : calls) std::ranges::move(references_in(call.arguments), std::back_inserter(used));
  for (const Reference& reference : used) {
    if (reference.call == 0 && spans_.contains(reference.layer)) spans_.at(reference.layer).base = 0;
  }
}

size_t Schedule::find(const Reference& reference) const {
  const auto found = spans_.find(reference.layer);
  require(found != spans_.end(),
          "the model refers to the layer '{}', which it doesn't have. Keras 2 writes such an .h5 file if a nested "
          "model shares a layer; save as .keras",
          reference.layer);
  const auto [first, count, base] = found->second;
  // Early releases of Keras 3 also counted calls in other models.
  if (version_ >= 3 && count == 1) return first;
  require(reference.call >= base && std::cmp_less(reference.call - base, count),
          "the model refers to call {} of the layer '{}', which has {}", reference.call, reference.layer, count);
  return first + (reference.call - base);
}

/// Depth first from the outputs.
std::vector<size_t> Schedule::finishing_order(const std::vector<std::vector<size_t>>& sources) const {
  std::vector<size_t> finished;
  std::vector<bool> is_met(calls.size());
  std::vector<bool> is_finished(calls.size());
  std::vector<std::pair<size_t, size_t>> path;
  const auto visit = [&](size_t call) {
    require(!is_met[call] || is_finished[call], "the layer '{}' depends on itself", calls[call].layer->name);
    if (!is_met[call]) path.emplace_back(call, 0);
    is_met[call] = true;
  };
  for (const Reference& output : outputs) {
    for (visit(find(output)); !path.empty();) {
      const size_t call = path.back().first;
      if (const size_t next = path.back().second++; next < sources[call].size()) {
        visit(sources[call][next]);
        continue;
      }
      is_finished[call] = true;
      finished.push_back(call);
      path.pop_back();
    }
  }
  return finished;
}

/// What is farthest from the outputs goes first, and of equals what is found first on the way back from them.
std::vector<size_t> Schedule::order() const {
  std::vector<std::vector<size_t>> sources;
  for (const Call& call : calls) {
    sources.emplace_back();
    for (const Reference& reference : references_in(call.arguments)) sources.back().push_back(find(reference));
  }
  std::vector<size_t> found;
  std::vector<int64_t> depths(calls.size(), -1);
  std::map<const Layer*, int64_t> layer_depths;
  const auto deepen = [&](size_t call, int64_t depth) {
    if (depths[call] < 0 && !calls[call].layer->is("InputLayer")) found.push_back(call);
    depths[call] = std::max(depths[call], depth);
  };
  for (const size_t call : finishing_order(sources) | std::views::reverse) {
    deepen(call, layer_depths[calls[call].layer]);
    layer_depths[calls[call].layer] = depths[call];
    for (const size_t source : sources[call]) deepen(source, depths[call] + 1);
  }
  std::ranges::stable_sort(found, std::greater(), [&](size_t call) { return depths[call]; });
  return found;
}

}  // namespace netgraft::keras
