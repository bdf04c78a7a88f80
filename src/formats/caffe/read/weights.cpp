#include "formats/caffe/read/weights.hpp"

#include <algorithm>
#include <map>

#include "formats/caffe/read/caffe.hpp"
#include "formats/caffe/read/layer_types.hpp"
#include "frontend/lowering.hpp"
#include "platform/error.hpp"

namespace netgraft::caffe {
namespace {

/// For each layer, its entry in the caffemodel or null. Layers of one name are paired in order.
std::vector<const StoredLayer*> match_by_name(const Net& net, const std::vector<StoredLayer>& stored) {
  std::map<std::string_view, std::vector<const StoredLayer*>> entries;
  for (const StoredLayer& entry : stored) entries[entry.name].push_back(&entry);
  std::map<std::string_view, std::vector<size_t>> claimants;
  for (size_t i = 0; i < net.layers.size(); ++i) {
    if (net.layers[i].feeds.empty() && entries.contains(net.layers[i].name)) claimants[net.layers[i].name].push_back(i);
  }

  std::vector<const StoredLayer*> matches(net.layers.size());
  for (auto& [name, layers] : claimants) {
    // A ReLU often has its convolution's name. Where it has blobs of its own, its translator refuses them.
    const auto takes_none = [&](size_t i) {
      return !learns(net.layers[i].type) && operators().find(net.layers[i].type) != nullptr;
    };
    if (!std::ranges::all_of(layers, takes_none)) std::erase_if(layers, takes_none);
    require(layers.size() == entries[name].size(),
            "{} layers of the prototxt and {} of the weights are named '{}', so they can't be paired", layers.size(),
            entries[name].size(), name);
    for (size_t k = 0; k < layers.size(); ++k) matches[layers[k]] = entries[name][k];
  }
  return matches;
}

/// Caffe loads every copy of a shared blob into one place, so the copy that comes last in the file stays.
std::map<std::string, Tensor> shared_blobs(const Net& net, const std::vector<const StoredLayer*>& matches) {
  Ints order = axis_range(0, std::ssize(matches));
  std::ranges::stable_sort(order, std::less(), [&](int64_t i) { return matches[i]; });
  std::map<std::string, Tensor> shared;
  for (const int64_t i : order) {
    const LayerDefinition& layer = net.layers[i];
    const std::vector<Tensor>& blobs = matches[i] != nullptr ? matches[i]->blobs : layer.blobs;
    for (size_t k = 0; k < std::min(blobs.size(), layer.shared_names.size()); ++k) {
      if (!layer.shared_names[k].empty()) shared[layer.shared_names[k]] = blobs[k];
    }
  }
  return shared;
}

}  // namespace

std::string blob_name(std::string_view layer, size_t index) { return fmt::format("{}/blob{}", layer, index); }

std::vector<Values> assign_blobs(const Net& net, const std::vector<StoredLayer>& stored, Graph& graph) {
  const std::vector<const StoredLayer*> matches = match_by_name(net, stored);
  std::map<std::string, Value*> shared;
  for (const auto& [name, blob] : shared_blobs(net, matches)) shared[name] = graph.add_constant(blob, name);

  std::vector<Values> assigned;
  for (size_t i = 0; i < net.layers.size(); ++i) {
    const LayerDefinition& layer = net.layers[i];
    const std::vector<Tensor>& own = matches[i] != nullptr ? matches[i]->blobs : layer.blobs;
    Values& blobs = assigned.emplace_back(std::max(own.size(), layer.shared_names.size()));
    for (size_t k = 0; k < blobs.size(); ++k) {
      const auto found = k < layer.shared_names.size() ? shared.find(layer.shared_names[k]) : shared.end();
      if (found != shared.end()) blobs[k] = found->second;
      if (k >= own.size() || (blobs[k] != nullptr && blobs[k]->constant->shape() == own[k].shape())) continue;
      // With `share_mode: PERMISSIVE`, each layer sees the shared values in a shape of its own.
      const auto view = [&] { return blobs[k] != nullptr ? blobs[k]->constant->reshaped(own[k].shape()) : own[k]; };
      blobs[k] = graph.add_constant(in_context([&] { return layer.describe(); }, view), blob_name(layer.name, k));
    }
    while (!blobs.empty() && blobs.back() == nullptr) blobs.pop_back();
  }
  return assigned;
}

}  // namespace netgraft::caffe
