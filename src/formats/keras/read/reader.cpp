// Finds a model's JSON and weights in the files that Keras writes.
#include <algorithm>
#include <optional>

#include "formats/keras/read/keras.hpp"
#include "formats/keras/read/weights.hpp"
#include "formats/keras/read/wiring.hpp"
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
  std::string backend;
  std::optional<Hdf5File> weights;
};

bool is_architecture(std::string_view content) {
  const std::string_view start = trimmed(content.substr(0, 4096));
  return start.starts_with('{') && start.contains("\"class_name\"");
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

Saved from_hdf5(const FileRange& range) {
  const Hdf5File file(range);
  const auto text = [&](const char* attribute) {
    Strings texts = file.texts("", attribute);
    if (texts.empty()) texts = file.texts("model_weights", attribute);
    return texts.empty() ? std::string() : texts[0];
  };
  const std::string config = text("model_config");
  require(!config.empty(),
          "this HDF5 file holds no model, only weights or other data. Save the whole model with "
          "model.save('model.keras'), or convert the file that model.to_json() gives, with this one as --weights. "
          "Caffe's weights must be a .caffemodel");
  return {parse_config(config), text("keras_version"), text("backend"), file};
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
  saved.backend = text_member(saved.config, "backend");
  return saved;
}

/// Keras 3 began as keras-core 0.1, and only it writes `batch_shape`.
int major_version(const Saved& saved) {
  require(!saved.version.starts_with("1."), "it was saved by Keras {}; load it in Keras 2.2 and save it again",
          saved.version);
  if (!saved.version.empty()) return saved.version.starts_with("2.") ? 2 : 3;
  const Json& layers = member(member(saved.config, "config"), "layers");
  const auto is_new = [](const Json& layer) { return member(layer, "config").contains("batch_shape"); };
  return std::ranges::any_of(layers, is_new) ? 3 : 2;
}

bool convolves(const Layer& layer) { return layer.op.contains("Conv") || std::ranges::any_of(layer.parts, convolves); }

Model build(const ReadRequest& request) {
  Saved saved = open(request.path);
  if (!request.weights().empty()) {
    in_context([&] { return fmt::format("weights '{}'", request.weights().string()); },
               [&] { saved.weights.emplace(FileRange::open(request.weights())); });
  }
  const int version = major_version(saved);
  Layer root(saved.config, version);
  require(root.is_model(), "the model is of the class {}, whose code is not in the file; {}", root.class_name,
          kHowToExport);
  require(saved.backend != "theano" || !convolves(root),
          "it was trained on Theano, whose kernels are flipped; load it in Keras 2.2 on TensorFlow and save it again");
  require(saved.weights.has_value(),
          "it has no {}: its weights are elsewhere, in shards or in an .npz file. Save them in one file with "
          "model.save_weights(), and name that with --weights",
          kWeights);
  tell_lambdas_apart(root);

  Model model;
  model.graph->name = root.name;
  assign_weights(root, *saved.weights, version, *model.graph);
  wire(root, version, *model.graph);
  return model;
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

Model read(const ReadRequest& request) {
  return reading_json("the model's JSON is not as Keras writes it", [&] { return build(request); });
}

}  // namespace netgraft::keras
