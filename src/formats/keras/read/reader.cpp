// Finds a model's JSON and weights in the files that Keras writes.
#include <algorithm>
#include <optional>

#include "formats/keras/read/keras.hpp"
#include "formats/keras/read/keras_1.hpp"
#include "formats/keras/read/named_weights.hpp"
#include "formats/keras/read/weights.hpp"
#include "formats/keras/read/wiring.hpp"
#include "frontend/companions.hpp"
#include "frontend/lowering.hpp"
#include "ir/edit.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"
#include "support/zip.hpp"

namespace netgraft::keras {
namespace {

constexpr const char* kConfig = "config.json";
constexpr const char* kMetadata = "metadata.json";
constexpr const char* kWeights = "model.weights.h5";

struct Saved {
  Json config;
  std::string version;
  std::optional<Hdf5File> weights;
  bool is_json = false;
  bool has_named_weights = false;
  /// In place of a file.
  const std::map<std::string, Tensor>* by_name = nullptr;
};

bool is_architecture(std::string_view content) {
  const std::string_view start = trimmed(content.substr(0, 4096));
  const bool is_wrapped = start.starts_with("\"{");
  return (start.starts_with('{') || is_wrapped) && (start.contains("\"class_name") || start.contains("\"custom_name"));
}

/// A .keras file, zipped or not. `entry` gives nothing for a name that it lacks.
Saved from_entries(const auto& entry) {
  const std::optional<FileRange> config = entry(kConfig);
  require(config.has_value(), "it holds no {}, so it is not a Keras model", kConfig);
  Saved saved{.config = parse_config(config->read().view)};
  if (const auto metadata = entry(kMetadata)) {
    saved.version = text_member(parse_config(metadata->read().view), "keras_version");
  }
  if (const auto weights = entry(kWeights)) saved.weights.emplace(*weights);
  return saved;
}

std::string attribute_of_file(const Hdf5File& file, const char* attribute) {
  Strings texts = file.texts("", attribute);
  if (texts.empty()) texts = file.texts("model_weights", attribute);
  return texts.empty() ? std::string() : texts[0];
}

/// The config is null if the file holds only weights.
Saved from_hdf5(const FileRange& range) {
  const Hdf5File file(range);
  const std::string config = attribute_of_file(file, "model_config");
  return {config.empty() ? Json() : parse_config(config), attribute_of_file(file, "keras_version"), file};
}

Saved open(const Path& path) {
  if (is_directory(path)) {
    return from_entries([&](const char* name) {
      return exists(path / name) ? std::optional(FileRange::open(path / name)) : std::nullopt;
    });
  }
  const FileRange file = FileRange::open(path);
  const Bytes content = file.read();
  if (Hdf5File::starts_one(content.view)) return from_hdf5(file);
  if (ZipArchive::starts_one(content.view)) {
    const ZipArchive archive(file);
    return from_entries(
        [&](const char* name) { return archive.has(name) ? std::optional(archive.entry(name)) : std::nullopt; });
  }
  require(is_architecture(content.view), "the file is neither .keras nor .h5, or is corrupt");
  Saved saved{.config = parse_config(content.view)};
  saved.version = text_member(saved.config, "keras_version");
  saved.is_json = true;
  return saved;
}

/// Keras 3 began as keras-core 0.1, and only it writes `batch_shape`.
int major_version(const Saved& saved) {
  if (saved.version.starts_with("1.") || has_keras_1_options(saved.config)) return 1;
  if (!saved.version.empty()) return saved.version.starts_with("2.") ? 2 : 3;
  const Json& layers = member(member(saved.config, "config"), "layers");
  const auto is_new = [](const Json& layer) { return member(layer, "config").contains("batch_shape"); };
  return std::ranges::any_of(layers, is_new) ? 3 : 2;
}

/// Keras 1 doesn't state its backend, but TensorFlow ends the name of each weight in a port.
bool is_from_theano(const Saved& saved, int version) {
  if (version > 1) {
    const std::string backend = attribute_of_file(*saved.weights, "backend");
    return (backend.empty() ? text_member(saved.config, "backend") : backend) == "theano";
  }
  return std::ranges::none_of(saved.weights->paths_below(""),
                              [](const std::string& path) { return path.ends_with(":0"); });
}

bool lacks_weights(const Layer& layer) {
  return (layer.weights.empty() && needs_weights(layer)) || std::ranges::any_of(layer.parts, lacks_weights);
}

struct Built {
  Model model;
  std::vector<State> states;
  bool has_all_weights = false;
};

Built build(Saved saved, bool freezes_state) {
  require(saved.config.contains("class_name") || !saved.config.contains("layers"),
          "it was saved by Keras 0.x, and only Keras 1.0 and later are read; load it in Keras 1.2 and save it again");
  const int version = major_version(saved);
  const std::string release = version == 1 && saved.version.empty() ? "1.0.0" : saved.version;
  if (version == 1) upgrade_keras_1_config(saved.config, release);
  const WiringSettings settings{std::max(version, 2), release, freezes_state};
  Layer root(saved.config, settings.version);
  require(root.is_model(), "the model is of the class {}, whose code is not in the file; {}", root.class_name,
          kHowToExport);
  require(saved.weights || saved.by_name != nullptr, "{}. Name the file of model.save_weights() with --weights",
          saved.is_json ? "it holds no weights, and no file beside it has weights under its layers' names"
                        : "it has no model.weights.h5: its weights are elsewhere, in shards or in an .npz file");
  tell_lambdas_apart(root);

  Built built;
  Graph& graph = *built.model.graph;
  graph.name = root.name;
  if (saved.by_name != nullptr) {
    assign_named_weights(root, *saved.by_name, graph);
  } else {
    assign_weights(root, *saved.weights, settings.version, saved.has_named_weights, graph);
  }
  built.has_all_weights = !lacks_weights(root);
  if (version == 1) upgrade_keras_1_weights(root, graph);
  if (saved.weights && is_from_theano(saved, version)) convert_from_theano(root, graph);
  built.states = wire(root, settings, graph);
  return built;
}

constexpr std::string_view kJsonFault = "the model's JSON is not as Keras writes it";

/// `pair` puts a file together with the one that the user named.
CompanionSearch search_with(const std::function<Saved(const Path&)>& pair) {
  const auto build_with = [pair](const Path& file) {
    return reading_json(kJsonFault, [&] { return build(pair(file), false); });
  };
  return {.check_names = [=](const Path& file) { require(build_with(file).has_all_weights, "a layer has no weights"); },
          .check_shapes =
              [=](const Path& file) {
                const Built built = build_with(file);
                erase_dead_code(*built.model.graph);
                lower(*built.model.graph, operators(), kLoweringOpset);
              }};
}

Saved with_weights(Saved saved, const Path& weights) {
  in_context([&] { return fmt::format("weights '{}'", weights.string()); },
             [&] { saved.weights.emplace(FileRange::open(weights)); });
  return saved;
}

Saved with_graph_beside(const ReadRequest& request) {
  const auto pair = [&](const Path& file) {
    Saved graph = open(file);
    require(graph.is_json, "it is no JSON");
    return with_weights(std::move(graph), request.path);
  };
  CompanionSearch search = search_with(pair);
  search.extensions = {".json"};
  search.role = "graph";
  search.advice = "convert the right one, with this file as --weights";
  const auto graph = request.weights().empty() ? find_companion(request.path, search) : std::nullopt;
  require(graph.has_value(),
          "this HDF5 file holds no model, only weights or other data. Save the whole model with "
          "model.save('model.keras'), or convert the file that model.to_json() gives, with this one as --weights. "
          "Caffe's weights must be a .caffemodel");
  request.note_file("model", *graph);
  request.note_file("weights", request.path);
  return pair(*graph);
}

Saved open_with_companion(const ReadRequest& request) {
  Saved saved = open(request.path);
  if (saved.config.is_null()) return with_graph_beside(request);
  saved.has_named_weights = !request.weights().empty();
  if (saved.has_named_weights) return with_weights(std::move(saved), request.weights());
  if (!saved.is_json) return saved;
  CompanionSearch search = search_with([&](const Path& file) { return with_weights(saved, file); });
  search.extensions = {".h5", ".hdf5", ".hdf", ".hd5"};
  search.role = "weights";
  search.advice = "name the right one with --weights";
  const auto weights = find_companion(request.path, search);
  if (!weights) return saved;
  request.note_file("weights", *weights);
  return with_weights(std::move(saved), *weights);
}

}  // namespace

bool recognizes(const Path& path) {
  if (is_directory(path)) return exists(path / kConfig) && exists(path / kWeights);
  const FileRange file = FileRange::open(path);
  const Bytes content = file.read();
  if (!ZipArchive::starts_one(content.view)) return Hdf5File::starts_one(content.view) || is_architecture(content.view);
  const ZipArchive archive(file);
  return archive.has(kConfig) && archive.has(kMetadata);
}

Model read_with_named_weights(const ModelJson& config, const std::string& version,
                              const std::map<std::string, Tensor>& weights, const ReadRequest& request) {
  Built built = build({.config = config, .version = version, .by_name = &weights}, request.freezes_state());
  announce_state(built.states);
  return std::move(built.model);
}

Model read(const ReadRequest& request) {
  Built built = reading_json(kJsonFault, [&] { return build(open_with_companion(request), request.freezes_state()); });
  announce_state(built.states);
  return std::move(built.model);
}

}  // namespace netgraft::keras
