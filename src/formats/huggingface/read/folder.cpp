#include "formats/huggingface/read/folder.hpp"

#include <set>

#include "formats/huggingface/read/safetensors.hpp"
#include "formats/torch/read/state_dict.hpp"
#include "frontend/mistakes.hpp"
#include "platform/confined.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft::huggingface {
namespace {

namespace fs = std::filesystem;

/// In the order in which transformers looks for them.
constexpr std::array kWeightFiles{"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                                  "pytorch_model.bin.index.json"};

bool is_file(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Errors name the file.
auto from_file(const Path& folder, const Path& name, const auto& read) {
  return in_context([&] { return name.string(); },
                    [&] {
                      const FileRange file = FileRange::open(folder / name);
                      if (const auto cause = stand_in_for_model(file.read().view);
                          cause && !starts_safetensors(file.read().view))
                        fail("{}", *cause);
                      return read(file);
                    });
}

/// The snapshot that the branch main is at, or else the only one.
std::optional<Path> cached_snapshot(const Path& folder) {
  if (is_file(folder / "refs/main"))
    return folder / "snapshots" / inner_folder(std::string(trimmed(FileRange::open(folder / "refs/main").read().view)));
  std::error_code ignored;
  const std::vector<Path> snapshots(fs::directory_iterator(folder / "snapshots", ignored), {});
  return snapshots.size() == 1 ? std::optional(snapshots[0]) : std::nullopt;
}

NamedTensors read_weight_file(const Path& folder, const Path& name) {
  return from_file(folder, name, name.extension() == ".safetensors" ? read_safetensors : torch::read_state_dict);
}

NamedTensors read_shards(const Path& folder, const Path& index) {
  const Config places = read_config(folder, index).section("weight_map");
  std::set<std::string> shards;
  for (const std::string& name : places.keys()) shards.insert(places.text(name, ""));
  NamedTensors tensors;
  for (const std::string& shard : shards) {
    require(is_file(folder / inner_folder(shard)), "the shard {} is missing; download it into the folder", shard);
    for (auto& entry : read_weight_file(folder, shard)) {
      require(places.text(entry.first, shard) == shard, "{} has the tensor '{}', which {} places in another shard",
              shard, entry.first, index.string());
      tensors.push_back(std::move(entry));
    }
  }
  return tensors;
}

bool is_for_consumers(const Path& name) {
  constexpr auto kNames = std::to_array<std::string_view>({"added_tokens.json",
                                                           "chat_template.jinja",
                                                           "chat_template.json",
                                                           "config.json",
                                                           "config_sentence_transformers.json",
                                                           "generation_config.json",
                                                           "merges.txt",
                                                           "modules.json",
                                                           "normalizer.json",
                                                           "preprocessor_config.json",
                                                           "processor_config.json",
                                                           "sentence_bert_config.json",
                                                           "sentencepiece.bpe.model",
                                                           "source.spm",
                                                           "special_tokens_map.json",
                                                           "spiece.model",
                                                           "spm.model",
                                                           "target.spm",
                                                           "target_vocab.json",
                                                           "tokenizer.json",
                                                           "tokenizer.model",
                                                           "tokenizer_config.json",
                                                           "vocab.json",
                                                           "vocab.txt",
                                                           "bpe.codes"});
  return std::ranges::contains(kNames, name.string());
}

/// sentence-transformers runs its further modules outside the model.
std::set<Path> files_of_modules(const Path& folder) {
  std::set<Path> names;
  if (!is_file(folder / "modules.json")) return names;
  for (const Config& module : read_config(folder, "modules.json").items()) {
    const std::string name = module.text("path", "");
    for (const char* file : {"config.json", "model.safetensors", "pytorch_model.bin"}) {
      if (inner_folder(name) != "." && is_file(folder / name / file)) names.insert(inner_folder(name) / file);
    }
  }
  return names;
}

}  // namespace

std::optional<Path> model_folder(const Path& path) {
  std::error_code ignored;
  std::optional<Path> folder = path;
  if (fs::is_directory(path / "snapshots", ignored) && !is_file(path / "config.json")) {
    folder = cached_snapshot(path);
  } else if (is_file(path)) {
    const std::string name = path.filename().string();
    if (name != "config.json" && !std::ranges::contains(kWeightFiles, name) && !name.contains("-00001-of-"))
      return std::nullopt;
    folder = path.has_parent_path() ? path.parent_path() : ".";
  }
  if (!folder || !is_file(*folder / "config.json")) return std::nullopt;
  // Keras has a config.json too.
  const bool is_of_transformers = FileRange::open(*folder / "config.json").read().view.contains("\"model_type\"");
  return is_of_transformers || has_weights(*folder) ? folder : std::nullopt;
}

bool has_weights(const Path& folder) {
  return std::ranges::any_of(kWeightFiles, [&](const char* name) { return is_file(folder / name); });
}

NamedTensors read_weights(const Path& folder) {
  for (const Path name : kWeightFiles) {
    if (is_file(folder / name))
      return name.extension() == ".json" ? read_shards(folder, name) : read_weight_file(folder, name);
  }
  fail("there is no model.safetensors and no pytorch_model.bin in {}, whole or in shards", folder.string());
}

Config read_config(const Path& folder, const Path& name) {
  return from_file(folder, name, [&](const FileRange& file) { return Config(file.read().view, name.string()); });
}

Path inner_folder(const std::string& name) {
  Path path = Path(name.empty() ? "." : name).lexically_normal();
  require(path.is_relative() && *path.begin() != ".." && !name.contains('\0'),
          "it names '{}', which lies outside its folder", name);
  return path;
}

std::vector<SideFile> files_for_consumers(const Path& folder) {
  std::set<Path> names = files_of_modules(folder);
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (is_for_consumers(entry.path().filename()) && is_file(entry)) names.insert(entry.path().filename());
  }
  std::vector<SideFile> files;
  for (const Path& name : names) {
    // A link could have any file of this machine copied, and then published with the result.
    require(confined_path(folder, name.string(), folder / "config.json").has_value(),
            "{} is a link out of the folder; put the file itself there, or pass --model-only", name.string());
    files.push_back({name, FileRange::open(folder / name).read()});
  }
  return files;
}

}  // namespace netgraft::huggingface
