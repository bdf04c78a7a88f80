#include "formats/keras/read/weights.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::keras {
namespace {

std::string joined(const std::string& group, std::string_view name) {
  return group.empty() ? std::string(name) : fmt::format("{}/{}", group, name);
}

struct Store {
  const Hdf5File& file;
  int version;
  Graph& graph;

  Value* load(const std::string& path, const std::string& name) const {
    return in_context([&] { return fmt::format("the weight '{}'", path); },
                      [&] { return graph.add_constant(file.dataset(path), name); });
  }
};

int flag(const Json& config, std::string_view key) { return member(config, key) == false ? 0 : 1; }

/// How many weights a standard layer trains.
int trained_count(const Json& entry) {
  const std::string type = text_member(entry, "class_name");
  const Json& config = member(entry, "config");
  const int bias = flag(config, "use_bias");
  constexpr int kMostTrained = 1 << 10;
  if (type == "Bidirectional") {
    const int forward = trained_count(member(config, "layer"));
    const Json& backward = member(config, "backward_layer");
    require(forward < kMostTrained, "its Bidirectional layers nest without end");
    return forward + (backward.is_null() ? forward : trained_count(backward));
  }
  if (type == "RNN") return trained_count(member(config, "cell"));
  if (type == "StackedRNNCells") {
    int count = 0;
    for (const Json& cell : member(config, "cells")) count += trained_count(cell);
    return count;
  }
  if (type.contains("LSTM") || type.contains("GRU") || type.contains("RNN") || type.starts_with("Separable"))
    return 2 + bias;
  if (type == "Dense" || type == "QDense" || type.contains("Conv") || type.starts_with("Locally")) return 1 + bias;
  if (type == "EinsumDense") return text_member(config, "bias_axes").empty() ? 1 : 2;
  if (type == "Embedding" || type == "PReLU" || type == "LayerScale" || type == "RMSNormalization") return 1;
  if (type == "MultiHeadAttention" || type.ends_with("QueryAttention"))
    return (member(config, "use_gate") == true ? 5 : 4) * (1 + bias);
  if (type.ends_with("Attention")) return flag(config, "use_scale") + int{member(config, "score_mode") == "concat"};
  if (member(config, "rms_scaling") == true) return 1;
  return config.contains("center") ? flag(config, "center") + flag(config, "scale") : 0;
}

int untrained_count(const Layer& layer) {
  if (layer.is("BatchNormalization")) return layer.option("renorm") == true ? 5 : 2;
  if (layer.is("Normalization")) return layer.option("mean").is_null() ? 3 : 0;
  return layer.is("SpectralNormalization") ? 1 : 0;
}

/// The layout of .h5. A nested model has one list: first all that is trained, and then the rest.
class ListedWeights {
 public:
  ListedWeights(const Store& store, std::string root) : store_(store), root_(std::move(root)) {}

  void assign(Layer& model, bool may_go_by_order) {
    const Strings stored = store_.file.texts(root_, "layer_names");
    std::map<const Layer*, std::string> others_names =
        may_go_by_order ? names_by_order(model, stored) : decltype(others_names)();
    for (Layer& layer : model.parts) {
      // The list may lack the input layer, so places count from its end.
      const size_t place_from_end = &model.parts.back() - &layer;
      if (!layer.is_name_stated && place_from_end < stored.size()) layer.name = stored.rbegin()[place_from_end];
      if (!others_names.empty() && !others_names.contains(&layer)) continue;
      const std::string group = joined(root_, others_names.empty() ? layer.name : others_names[&layer]);
      names_ = names_in(group);
      const std::vector<Layer*> owners = layer.parts.empty() ? std::vector(names_.size(), &layer) : owners_in(layer);
      for (size_t i = 0; i < names_.size(); ++i) {
        owners[i]->weights.push_back(store_.load(joined(group, names_[i]), names_[i]));
      }
    }
  }

 private:
  /// An entry for each weight.
  struct Owners {
    std::vector<Layer*> all, trained, frozen;
  };

  /// Empty if the layers' own names fit, or if the layers that have weights differ in number.
  std::map<const Layer*, std::string> names_by_order(Layer& model, Strings stored) const {
    std::erase_if(stored, [&](const std::string& name) { return names_in(joined(root_, name)).empty(); });
    std::map<const Layer*, std::string> names;
    bool fits_by_name = true;
    for (Layer& layer : model.parts) {
      if (walk(layer).all.empty()) continue;
      if (names.size() == stored.size()) return {};
      fits_by_name = fits_by_name && std::ranges::contains(stored, layer.name);
      names.emplace(&layer, stored[names.size()]);
    }
    if (fits_by_name || names.size() != stored.size()) return {};
    log::info("The weights are stored under other names than the layers have, so they are taken in order");
    return names;
  }

  /// A long list is split over numbered attributes.
  Strings names_in(const std::string& group) const {
    Strings names = store_.file.texts(group, "weight_names");
    for (int part = 0;; ++part) {
      const Strings more = store_.file.texts(group, fmt::format("weight_names{}", part));
      if (more.empty()) return names;
      names.insert(names.end(), more.begin(), more.end());
    }
  }

  static bool mentions(const std::string& weight, const Layer& layer) {
    return ('/' + weight).contains('/' + layer.name + '/');
  }

  static size_t custom_count(const Layer& layer) {
    size_t count = layer.kind == Layer::Kind::Custom && layer.class_name != "Lambda" ? 1 : 0;
    for (const Layer& part : layer.parts) count += custom_count(part);
    return count;
  }

  /// A custom layer has the weights whose names mention it, and `spare` more.
  Owners walk(Layer& layer, size_t spare = 0) const {
    const auto append = [](std::vector<Layer*>& to, const std::vector<Layer*>& more) {
      to.insert(to.end(), more.begin(), more.end());
    };
    const auto is_its = [&](const std::string& name) { return mentions(name, layer); };
    Owners owners;
    if (layer.kind == Layer::Kind::Standard) owners.trained.assign(trained_count(*layer.entry), &layer);
    if (layer.parts.empty() && custom_count(layer) == 1)
      owners.trained.assign(std::ranges::count_if(names_, is_its) + spare, &layer);
    owners.frozen.assign(untrained_count(layer), &layer);
    owners.all = owners.trained;
    append(owners.all, owners.frozen);
    for (Layer& part : layer.parts) {
      const Owners inner = walk(part, spare);
      append(owners.all, inner.all);
      append(owners.trained, inner.trained);
      append(owners.frozen, inner.frozen);
    }
    if (layer.option("trainable") != false) return owners;
    append(owners.trained, owners.frozen);
    return {.all = owners.all, .frozen = store_.version >= 3 ? owners.all : owners.trained};
  }

  std::vector<Layer*> owners_in(Layer& nested) const {
    Owners owners = walk(nested);
    // A lone custom layer has what the others leave, whatever it was called.
    if (custom_count(nested) == 1 && owners.all.size() < names_.size()) {
      owners = walk(nested, names_.size() - owners.all.size());
    }
    std::vector<Layer*> order = std::move(owners.trained);
    order.insert(order.end(), owners.frozen.begin(), owners.frozen.end());
    bool fits = order.size() == names_.size();
    // The order is all that Keras goes by. Names may be stale, but where they mention a layer they must agree.
    for (size_t i = 0; fits && i < order.size(); ++i) {
      const auto is_its = [&](const std::string& name) { return mentions(name, *order[i]); };
      fits = names_[i].contains(order[i]->name) || std::ranges::none_of(names_, is_its);
    }
    require(fits, "the {} weights of '{}' can't be matched with its layers; save the model as .keras", names_.size(),
            nested.name);
    return order;
  }

  const Store& store_;
  std::string root_;
  Strings names_;
};

/// The layout of .keras. A layer that several models share is stored only where it is met first.
class FiledWeights {
 public:
  explicit FiledWeights(const Store& store) : store_(store) {}

  void assign(Layer& layer, const std::optional<std::string>& group) {
    if (layer.is_model()) {
      assign_parts(layer, group);
    } else if (!layer.parts.empty()) {
      assign(layer.parts[0], group ? std::optional(joined(*group, "layer")) : std::nullopt);
    } else if (group) {
      load(layer, *group);
    }
    if (layer.parts.empty() && layer.weights.empty()) share(layer);
    met_.emplace(layer.name, &layer);
  }

  /// A weight that no layer took shows that the layout was misread.
  void require_all_taken() const {
    for (const std::string& path : store_.file.paths_below(container_in(""))) {
      const bool is_for_training = path.contains("/optimizer/") || path.contains("metrics/") ||
                                   path.contains("seed_generator/") || path.contains("/spectral_normalization");
      require(!store_.file.is_dataset(path) || taken_.contains(path) || is_for_training,
              "the weight '{}' belongs to no layer of the model", path);
    }
  }

 private:
  std::string container_in(const std::string& group) const {
    const std::string old = joined(group, "_layer_checkpoint_dependencies");
    return store_.file.paths_below(old).empty() ? joined(group, "layers") : old;
  }

  /// The layers met so far that may be this very one.
  std::vector<const Layer*> twins_of(const Layer& layer) const {
    std::vector<const Layer*> twins;
    for (auto [entry, end] = met_.equal_range(layer.name); entry != end; ++entry) {
      const Json& id = member(*layer.entry, "shared_object_id");
      const Json& other_id = member(*entry->second->entry, "shared_object_id");
      if (!id.is_null() && id == other_id) return {entry->second};
      if (entry->second->op == layer.op) twins.push_back(entry->second);
    }
    return twins;
  }

  void share(Layer& layer) const {
    for (const Layer* twin : twins_of(layer)) {
      require(layer.weights.empty() || layer.weights == twin->weights,
              "several layers are named '{}', and it is not clear which of them is shared; rename them", layer.name);
      layer.weights = twin->weights;
    }
  }

  /// The groups named `stem`, `stem`_1 and so on, in that order. There may be gaps.
  Strings groups_of_class(const std::string& container, const std::string& stem) const {
    std::set<std::string> groups;
    for (const std::string& path : store_.file.paths_below(container)) {
      const std::string group = path.substr(0, path.find('/', container.size() + 1));
      const std::string name = group.substr(container.size() + 1);
      if (name == stem || (name.starts_with(stem + '_') && parse_integer(name.substr(stem.size() + 1))))
        groups.insert(group);
    }
    Strings sorted(groups.begin(), groups.end());
    std::ranges::sort(sorted, naturally_before);
    return sorted;
  }

  /// Keras 3 numbers every layer of a class. Keras 2's numbers skip or repeat layers, but its groups keep the order.
  void assign_parts(Layer& model, const std::optional<std::string>& group) {
    const std::string container = container_in(group.value_or(""));
    std::map<std::string, int> taken;
    std::map<std::string, Strings> stored;
    for (auto part = model.parts.begin(); part != model.parts.end(); ++part) {
      if (part->kind == Layer::Kind::Operator) continue;
      const std::string stem = snake_case(part->class_name.substr(part->class_name.rfind('>') + 1));
      std::optional<std::string> own;
      if (group && store_.version >= 3) {
        own = joined(container, numbered(stem, taken[stem]++));
      } else if (group) {
        if (!stored.contains(stem)) stored[stem] = groups_of_class(container, stem);
        const auto left = std::ssize(stored[stem]) - taken[stem];
        const auto wanted = std::ranges::count(part, model.parts.end(), part->class_name, &Layer::class_name);
        if (left >= wanted || (left > 0 && twins_of(*part).empty())) own = stored[stem][taken[stem]++];
      }
      assign(*part, own);
    }
  }

  /// Where the weight at `path` comes among those of a layer whose parts are attributes with these names.
  static int64_t place_of(const std::string& path, const Layer& layer) {
    constexpr auto kOrder = std::to_array<std::string_view>(
        {"forward_layer", "backward_layer", "query_dense", "key_dense", "gate_dense", "value_dense", "output_dense"});
    if (path.starts_with("vars/")) return -1;
    if (layer.kind != Layer::Kind::Standard) return 0;
    const auto part = std::ranges::find_if(kOrder, [&](std::string_view name) { return path.contains(name); });
    const bool is_backward = path.starts_with("backward_layer") && layer.config->contains("backward_layer");
    const Json& rnn = is_backward ? member(layer.option("backward_layer"), "config") : layer.unwrapped_config();
    int64_t place = (part - kOrder.begin()) << 32;
    std::map<std::string, int> counts;
    for (const Json& cell : member(member(member(rnn, "cell"), "config"), "cells")) {
      const std::string stem = snake_case(text_member(cell, "class_name"));
      if (path.contains(fmt::format("cells/{}/", numbered(stem, counts[stem]++)))) break;
      ++place;
    }
    return place;
  }

  void load(Layer& layer, const std::string& group) {
    Strings paths;
    for (const std::string& path : store_.file.paths_below(group)) {
      if (store_.file.is_dataset(path) && !path.contains("seed_generator/"))
        paths.push_back(path.substr(group.size() + 1));
    }
    std::ranges::sort(paths, naturally_before);
    std::ranges::stable_sort(paths, {}, [&](const std::string& path) { return place_of(path, layer); });
    for (const std::string& path : paths) {
      taken_.insert(joined(group, path));
      layer.weights.push_back(store_.load(joined(group, path), joined(layer.name, path)));
    }
  }

  const Store& store_;
  std::multimap<std::string, const Layer*> met_;
  std::set<std::string> taken_;
};

}  // namespace

bool needs_weights(const Layer& layer) {
  return layer.kind == Layer::Kind::Standard && layer.parts.empty() && trained_count(*layer.entry) > 0;
}

void assign_weights(Layer& model, const Hdf5File& file, int version, bool may_go_by_order, Graph& graph) {
  const Store store{file, version, graph};
  for (const char* root : {"model_weights", ""}) {
    if (file.texts(root, "layer_names").empty() && file.texts(root, "layer_names0").empty()) continue;
    return ListedWeights(store, root).assign(model, may_go_by_order);
  }
  FiledWeights filed(store);
  filed.assign(model, "");
  filed.require_all_taken();
}

}  // namespace netgraft::keras
