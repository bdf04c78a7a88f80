#include "workers/data_files.hpp"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "support/text.hpp"
#include "support/zip.hpp"
#include "workers/npy.hpp"

namespace netgraft {
namespace {

using Json = nlohmann::ordered_json;

/// Old files hold each byte as one character, which JSON has turned into UTF-8.
std::string latin1_bytes(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_pair = static_cast<uint8_t>(text[i]) >= 0xc0 && i + 1 < text.size();
    bytes += is_pair ? static_cast<char>((text[i] << 6) | (text[i + 1] & 0x3f)) : text[i];
    if (is_pair) ++i;
  }
  return bytes;
}

Tensor tensor_from_json(const Json& item) {
  require(!item.contains("tensor"), "it is a pickled torch tensor; save it as a numpy array");
  require(item.contains("array") && item["array"].is_string(), "it is not an array in Polygraphy's encoding");
  const auto& text = item["array"].get_ref<const std::string&>();
  std::string file;
  if (!absl::Base64Unescape(text, &file)) file = latin1_bytes(text);
  // Older still is an .npz, whose first member is stored uncompressed.
  const size_t start = file.starts_with("PK") ? std::min(file.find(kNpyMagic), file.size()) : 0;
  return parse_npy(std::string_view(file).substr(start));
}

Json json_of(const Tensor& tensor) {
  return {{"array", absl::Base64Escape(to_npy(tensor))}, {"polygraphy_class", "ndarray"}};
}

/// In a file of outputs, each array is wrapped once more.
NamedTensors tensors_from_json(const Json& set) {
  NamedTensors tensors;
  for (const auto& entry : set.items()) {
    const Json& item = entry.value().contains("values") ? entry.value()["values"] : entry.value();
    tensors.emplace_back(entry.key(), in_context([&] { return fmt::format("tensor '{}'", entry.key()); },
                                                 [&] { return tensor_from_json(item); }));
  }
  return tensors;
}

Json parse_json(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    fail("it is not JSON, .npy or .npz: {}", std::string_view(error.what()).substr(0, 200));
  }
}

void write_json(const Path& path, const Json& value) {
  write_file(path, value.dump(4, ' ', false, Json::error_handler_t::replace));
}

std::vector<NamedTensors> parse_sets(const Path& path) {
  const FileRange file = FileRange::open(path);
  const Bytes content = file.read();
  if (content.view.starts_with(kNpyMagic)) return {{{path.stem().string(), parse_npy(content.view)}}};
  std::vector<NamedTensors> sets;
  if (ZipArchive::starts_one(content.view)) {
    const ZipArchive archive(file);
    Strings names = archive.names();
    std::ranges::sort(names, naturally_before);
    NamedTensors& tensors = sets.emplace_back();
    for (const std::string& name : names)
      tensors.emplace_back(name.substr(0, name.rfind(".npy")), parse_npy(archive.entry(name).read().view));
    return sets;
  }
  const Json root = parse_json(content.view);
  require(root.is_array() && std::ranges::all_of(root, &Json::is_object),
          "it is not a list of inputs by name, as `polygraphy run --save-inputs` writes");
  for (const Json& set : root) sets.push_back(tensors_from_json(set));
  return sets;
}

std::vector<SavedRun> parse_runs(const Path& path) {
  const Json root = parse_json(FileRange::open(path).read().view);
  const auto is_iteration = [](const Json& item) { return item.contains("outputs") && item["outputs"].is_object(); };
  const auto is_run = [&](const Json& run) {
    return run.is_array() && run.size() == 2 && run[0].is_string() && run[1].is_array() &&
           std::ranges::all_of(run[1], is_iteration);
  };
  require(root.contains("lst") && root["lst"].is_array() && std::ranges::all_of(root["lst"], is_run),
          "it doesn't hold results, as `netgraft run --save-outputs` and Polygraphy write them");
  std::vector<SavedRun> runs;
  for (const Json& run : root["lst"]) {
    runs.push_back({run[0].get<std::string>()});
    for (const Json& iteration : run[1]) runs.back().outputs.push_back(tensors_from_json(iteration["outputs"]));
  }
  return runs;
}

}  // namespace

std::vector<NamedTensors> read_tensor_file(const Path& path) {
  return in_context([&] { return path.string(); }, [&] { return parse_sets(path); });
}

void write_input_file(const Path& path, const std::vector<NamedTensors>& sets) {
  Json root = Json::array();
  for (const NamedTensors& tensors : sets) {
    Json& set = root.emplace_back(Json::object());
    for (const auto& [name, tensor] : tensors) set[name] = json_of(tensor);
  }
  write_json(path, root);
}

std::vector<SavedRun> read_output_file(const Path& path) {
  if (path.extension() == ".npy" || path.extension() == ".npz")
    return {{path.filename().string(), read_tensor_file(path)}};
  return in_context([&] { return path.string(); }, [&] { return parse_runs(path); });
}

void write_output_file(const Path& path, const SavedRun& run) {
  Json iterations = Json::array();
  for (const NamedTensors& tensors : run.outputs) {
    Json outputs = Json::object();
    for (const auto& [name, tensor] : tensors)
      outputs[name] = {{"values", json_of(tensor)}, {"polygraphy_class", "LazyArray"}};
    const size_t index = iterations.size();
    iterations.push_back({{"outputs", outputs},
                          {"runtime", index < run.seconds.size() ? Json(run.seconds[index]) : Json()},
                          {"runner_name", run.runner},
                          {"polygraphy_class", "IterationResult"}});
  }
  write_json(path, {{"lst", Json::array({Json::array({run.runner, iterations})})}, {"polygraphy_class", "RunResults"}});
}

}  // namespace netgraft
