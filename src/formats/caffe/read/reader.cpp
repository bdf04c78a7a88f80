// Builds the graph: a node for each layer, with its bottoms and then its blobs as operands.
#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "analysis/kernels/kernels.hpp"
#include "builder/stand_ins.hpp"
#include "formats/caffe/read/caffe.hpp"
#include "formats/caffe/read/layer_types.hpp"
#include "formats/caffe/read/ops/layer.hpp"
#include "formats/caffe/read/weights.hpp"
#include "frontend/companions.hpp"
#include "frontend/lowering.hpp"
#include "ir/edit.hpp"
#include "ir/sources.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::caffe {
namespace {

bool is_caffemodel(const Path& path, std::string_view content) {
  return lowercase(path.extension().string()) == ".caffemodel" || starts_like_caffemodel(content);
}

struct Files {
  Path prototxt;
  Path weights;
  bool has_weights = true;
};

/// What to tell the user if the layer turns out to need weights.
std::string why_no_weights(const LayerDefinition& layer, const Files& files, const Strings& unclaimed) {
  if (!files.has_weights) {
    return fmt::format(
        "there is no '{}' beside the prototxt, nor another caffemodel that fits; name the file with --weights",
        files.weights.filename().string());
  }
  const Strings nearest = nearest_names(layer.name, unclaimed);
  return fmt::format("'{}' has none under that name{}", files.weights.filename().string(),
                     nearest.empty() ? "" : fmt::format(" (it has unused ones under {})", quoted_list(nearest)));
}

Strings unclaimed_names(const Net& net, const std::vector<StoredLayer>& stored) {
  std::set<std::string> names;
  for (const StoredLayer& entry : stored) names.insert(entry.name);
  for (const LayerDefinition& layer : net.layers) names.erase(layer.name);
  return {names.begin(), names.end()};
}

bool reads_only_shape(const LayerDefinition& layer, const std::string& bottom) {
  return layer.type == "PriorBox" || layer.type == "Silence" || (layer.type == "Crop" && bottom != layer.bottoms[0]);
}

/// Caffe's blobs are variables that layers may overwrite. Each version becomes a value of its own.
class Wiring {
 public:
  explicit Wiring(Graph& graph) : graph_(graph) {}

  void add_feeds(const LayerDefinition& layer) {
    for (const Feed& feed : layer.feeds) {
      Value* value =
          feed.constant
              ? graph_.add_constant(broadcast_to(Tensor::scalar(DType::Float32, *feed.constant), *to_ints(*feed.shape)))
              : graph_.add_input(feed.name, {DType::Float32, feed.shape});
      if (layer.is_data_layer) for_training_.insert(value);
      assign(layer, feed.name, {.value = value, .is_settled = true, .memory = std::make_shared<Memory>()});
    }
    if (!layer.is_data_layer) return;
    log::warning("Cut off {}: feed '{}' as that layer delivers it, after any scaling and subtraction of the mean",
                 layer.describe(), layer.feeds[0].name);
  }

  /// Returns null for a layer that is cut off.
  Node* add_layer(const LayerDefinition& layer, const Values& blobs) {
    Values operands;
    bool is_learned = !blobs.empty() || learns(layer.type);
    for (const std::string& bottom : layer.bottoms) {
      operands.push_back(version_of(layer, bottom).value);
      is_learned = is_learned || versions_[bottom].is_learned;
    }
    if (layer.is_objective || std::ranges::contains(operands, nullptr)) {
      cut_off(layer);
      return nullptr;
    }
    for (const std::string& bottom : layer.bottoms) {
      if (!reads_only_shape(layer, bottom)) require_intact(bottom, versions_[bottom]);
      versions_[bottom].is_settled = true;
    }
    operands.insert(operands.end(), blobs.begin(), blobs.end());
    Node* node = graph_.add_node(layer.type, operands, layer.tops.size());
    node->domain = "caffe";
    node->name = layer.name;
    node->attributes = layer.parameters;
    if (!blobs.empty()) node->attributes.set({kBlobCount, blobs.size()});
    for (size_t i = 0; i < layer.tops.size(); ++i) {
      assign(layer, layer.tops[i],
             {.value = node->output(i), .is_learned = is_learned, .memory = memory_for(layer, i)});
    }
    return node;
  }

  /// The outputs are the tops that nothing reads, in alphabetical order as in Caffe. `named` values outlive dead code.
  void finish(const Strings& named) {
    if (!cut_.empty()) log::warning("Cut off the layers that serve only training: {}", quoted_list(cut_));
    for (const auto& [name, version] : versions_) {
      if (!version.is_settled && (!version.is_target || version.is_learned)) {
        require_intact(name, version);
        graph_.add_output(version.value, {.name = version.value->name});
      }
    }
    const size_t count = graph_.outputs().size();
    for (Value* value : values_) {
      if (std::ranges::contains(named, value->name)) graph_.add_output(value);
    }
    require(!graph_.outputs().empty(), "it has no layer that gives an output");
    erase_dead_code(graph_);
    Values inputs = graph_.inputs();
    std::erase_if(inputs, [&](Value* input) { return !input->is_used() && for_training_.contains(input); });
    graph_.retain_inputs(inputs);
    while (graph_.outputs().size() > count) graph_.erase_output(graph_.outputs().size() - 1);
  }

 private:
  /// The tops of some layers are views of their bottom. A layer that works in place on one view changes them all.
  struct Memory {
    const LayerDefinition* overwritten_by = nullptr;
  };

  struct Version {
    /// Null for the top of a layer that is cut off.
    Value* value = nullptr;
    /// It is read, or for another reason is no output.
    bool is_settled = false;
    bool is_learned = false;
    /// A loss has it in the place of the labels.
    bool is_target = false;
    std::shared_ptr<Memory> memory;
  };

  std::shared_ptr<Memory> memory_for(const LayerDefinition& layer, size_t top) {
    const bool in_place = std::ranges::contains(layer.bottoms, layer.tops[top]);
    const bool is_view = layer.type == "Split" || layer.type == "Reshape" || layer.type == "Flatten" ||
                         (in_place && layer.type == "Dropout") ||
                         ((layer.type == "Concat" || layer.type == "Slice") && layer.tops.size() == 1);
    if (is_view && layer.bottoms.size() == 1) return versions_[layer.bottoms[0]].memory;
    if (in_place) versions_[layer.tops[top]].memory->overwritten_by = &layer;
    return std::make_shared<Memory>();
  }

  static void require_intact(const std::string& name, const Version& version) {
    if (version.memory == nullptr || version.memory->overwritten_by == nullptr) return;
    fail(
        "{} works in place on a view of '{}', which is still needed. Caffe would change that too; give the layer a top "
        "of its own",
        version.memory->overwritten_by->describe(), name);
  }

  const Version& version_of(const LayerDefinition& layer, const std::string& bottom) const {
    if (const auto found = versions_.find(bottom); found != versions_.end()) return found->second;
    Strings names;
    for (const auto& [name, version] : versions_) names.push_back(name);
    const Strings nearest = nearest_names(bottom, names);
    fail("{}: its bottom '{}' is neither an input nor the top of an earlier layer{}", layer.describe(), bottom,
         nearest.empty() ? "" : fmt::format("; the nearest are {}", quoted_list(nearest)));
  }

  /// The name goes to a blob's last version, which is what Caffe shows after a run, unless an input has it.
  void assign(const LayerDefinition& layer, const std::string& top, const Version& version) {
    std::string name = top;
    if (const auto found = versions_.find(top); found != versions_.end() && found->second.value != nullptr) {
      require(std::ranges::contains(layer.bottoms, top), "{}: its top '{}' was already made, and it doesn't read that",
              layer.describe(), top);
      Value& old = *found->second.value;
      if (old.is_input() || old.name != top) {
        name = fmt::format("{}_after_{}", top, layer.name);
      } else {
        old.name = fmt::format("{}_before_{}", top, layer.name);
      }
    }
    version.value->name = name;
    values_.push_back(version.value);
    versions_[top] = version;
  }

  void cut_off(const LayerDefinition& layer) {
    cut_.push_back(layer.name);
    for (size_t i = 1; i < layer.bottoms.size(); ++i) versions_[layer.bottoms[i]].is_target = true;
    for (const std::string& top : layer.tops) versions_.try_emplace(top, Version{.is_settled = true});
    for (const std::string& bottom : layer.bottoms) mark_for_training(versions_[bottom].value);
  }

  void mark_for_training(const Value* last) {
    if (last != nullptr) walk_back(*last, [&](const Value& value) { return for_training_.insert(&value).second; });
  }

  Graph& graph_;
  std::map<std::string, Version> versions_;
  Values values_;
  /// An input among these goes if nothing that stays reads it.
  std::set<const Value*> for_training_;
  Strings cut_;
};

Model read_files(const Files& files, const ReadRequest& request) {
  const auto define = [&] { return define_net(parse_prototxt(FileRange::open(files.prototxt).read().view)); };
  const Net net =
      files.prototxt == request.path ? define() : in_context([&] { return files.prototxt.string(); }, define);
  request.note_file("net", files.prototxt);
  std::vector<StoredLayer> stored;
  if (files.has_weights) {
    request.note_file("weights", files.weights);
    stored = in_context([&] { return fmt::format("weights '{}'", files.weights.string()); },
                        [&] { return read_caffemodel(files.weights); });
  }

  Model model;
  model.graph->name = net.name;
  const std::vector<Values> blobs = assign_blobs(net, stored, *model.graph);
  const Strings unclaimed = unclaimed_names(net, stored);
  Wiring wiring(*model.graph);
  for (size_t i = 0; i < net.layers.size(); ++i) {
    const LayerDefinition& layer = net.layers[i];
    if (!layer.feeds.empty()) {
      wiring.add_feeds(layer);
      continue;
    }
    Node* node = wiring.add_layer(layer, blobs[i]);
    if (node == nullptr || !learns(layer.type)) continue;
    if (request.makes_up_weights()) {
      node->attributes.set({kStandIns, 1});
    } else if (blobs[i].empty()) {
      node->attributes.set({kWhyNoWeights, why_no_weights(layer, files, unclaimed)});
    }
  }
  Strings named = request.outputs;
  named.insert(named.end(), request.also_named.begin(), request.also_named.end());
  wiring.finish(named);
  const auto may_stand_in = [](const Node* node) { return node->attributes.has(kStandIns); };
  if (std::ranges::any_of(model.graph->nodes(), may_stand_in)) mark_random_weights(model);
  return model;
}

/// `pair` puts a file together with the one that the user named.
CompanionSearch search_with(const std::function<Files(const Path&)>& pair) {
  const auto read_with = [pair](const Path& file) { return read_files(pair(file), {.path = file}); };
  const auto lacks_weights = [](const Node* node) { return node->attributes.has(kWhyNoWeights); };
  return {.check_names =
              [=](const Path& file) {
                const Model model = read_with(file);
                require(std::ranges::none_of(model.graph->nodes(), lacks_weights), "a layer has no weights");
                require(!model.graph->constants().empty(), "no layer takes weights");
              },
          .check_shapes =
              [=](const Path& file) {
                const Model model = read_with(file);
                erase_dead_code(*model.graph);
                lower(*model.graph, operators(), kLoweringOpset);
              }};
}

Path prototxt_beside(const Path& weights) {
  Path namesake = Path(weights).replace_extension(".prototxt");
  if (namesake != weights && exists(namesake)) return namesake;
  CompanionSearch search = search_with([&](const Path& file) { return Files{file, weights}; });
  search.extensions = {".prototxt"};
  search.role = "graph";
  search.advice = "convert the right one, with this file as --weights";
  return find_companion(weights, search).value_or("");
}

Files files_of(const ReadRequest& request) {
  const Path& path = request.path;
  const Bytes content = FileRange::open(path).read();
  if (!mentions_layers(content.view) && is_caffemodel(path, content.view)) {
    const Path prototxt = request.weights().empty() ? prototxt_beside(path) : "";
    require(!prototxt.empty(), "it holds only weights; name the prototxt as the model, and this file with --weights");
    return {.prototxt = prototxt, .weights = path};
  }
  if (!request.weights().empty()) return {.prototxt = path, .weights = request.weights()};
  const Path namesake = Path(path).replace_extension(".caffemodel");
  if (namesake != path && exists(namesake)) return {.prototxt = path, .weights = namesake};
  CompanionSearch search = search_with([&](const Path& file) { return Files{path, file}; });
  search.extensions = {".caffemodel"};
  search.role = "weights";
  search.advice = "name the right one with --weights";
  const auto found = request.makes_up_weights() ? std::nullopt : find_companion(path, search);
  return {.prototxt = path, .weights = found.value_or(namesake), .has_weights = found.has_value()};
}

}  // namespace

bool recognizes(const Path& path) {
  if (!is_regular_file(path)) return false;
  const Bytes content = FileRange::open(path).read();
  return mentions_layers(content.view) || is_caffemodel(path, content.view);
}

Model read(const ReadRequest& request) { return read_files(files_of(request), request); }

}  // namespace netgraft::caffe
