#include "formats/tensorflow/read/checkpoints.hpp"

#include <algorithm>

#include "formats/tensorflow/read/messages.hpp"
#include "formats/tensorflow/read/schema.pb.h"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::tensorflow {
namespace {

namespace fs = std::filesystem;

Path with_suffix(Path prefix, std::string_view suffix) { return prefix += suffix; }

Path prefix_of(Path path) {
  const std::string extension = path.extension().string();
  return extension == ".meta" || extension == ".index" || extension.starts_with(".data-") ? path.replace_extension()
                                                                                          : path;
}

/// Without the extension.
Strings names_in(const Path& folder, std::string_view extension) {
  Strings names;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder)) {
    if (entry.path().extension() == extension) names.push_back(entry.path().stem().string());
  }
  std::ranges::sort(names, naturally_before);
  return names;
}

std::string latest_in(const Path& folder) {
  const Strings names = names_in(folder, ".index");
  require(!names.empty(),
          "there is no .index file with saved variables; a checkpoint that is one file, from before TensorFlow 0.12, "
          "must be saved anew");
  if (fs::is_regular_file(folder / "checkpoint")) {
    proto::CheckpointState state;
    in_context([] { return std::string("checkpoint"); },
               [&] { parse_text(FileRange::open(folder / "checkpoint"), state); });
    // The path may be one on the author's machine.
    const std::string& path = state.model_checkpoint_path();
    std::string name = path.substr(path.find_last_of("/\\") + 1);
    require(std::ranges::contains(names, name),
            "the file 'checkpoint' names '{}', which isn't there; choose one of {} with --ckpt", name,
            quoted_list(names));
    return name;
  }
  require(names.size() == 1, "choose one of the checkpoints {} with --ckpt", quoted_list(names));
  return names[0];
}

}  // namespace

bool names_checkpoint(const Path& path) {
  if (!fs::is_directory(path)) {
    return (!fs::exists(path) || prefix_of(path) != path) && fs::is_regular_file(with_suffix(prefix_of(path), ".meta"));
  }
  return fs::is_regular_file(path / "checkpoint") || !names_in(path, ".meta").empty();
}

Checkpoint find_checkpoint(const Path& path, const std::optional<std::string>& name) {
  const bool is_folder = fs::is_directory(path);
  const Path folder = is_folder ? path : path.parent_path();
  Checkpoint found;
  if (!is_folder) found = {names_checkpoint(path) ? with_suffix(prefix_of(path), ".meta") : path, prefix_of(path)};
  if (name) {
    found.prefix = prefix_of(folder / *name);
    require(fs::exists(with_suffix(found.prefix, ".index")),
            "there is no checkpoint '{}'; choose one of {} with --ckpt", *name,
            quoted_list(names_in(folder, ".index")));
  } else if (is_folder) {
    found.prefix = folder / latest_in(folder);
  }
  if (!is_folder) return found;

  // The graph is often written only with the first checkpoint.
  found.graph = with_suffix(found.prefix, ".meta");
  if (fs::exists(found.graph)) return found;
  const Strings graphs = names_in(folder, ".meta");
  require(!graphs.empty(),
          "the checkpoint has no .meta file, so it holds weights but no graph; restore it in TensorFlow, and export a "
          "SavedModel");
  require(graphs.size() == 1, "{} is missing; name one of the other .meta files, and the checkpoint with --ckpt",
          found.graph.filename().string());
  found.graph = with_suffix(folder / graphs[0], ".meta");
  return found;
}

}  // namespace netgraft::tensorflow
