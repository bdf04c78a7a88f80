#include "check/stored_inputs.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "check/data_files.hpp"
#include "check/worker.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace netgraft {

namespace {

std::vector<Path> files_among(const std::vector<Path>& paths) {
  std::vector<Path> files;
  for (const Path& path : paths) {
    if (!is_directory(path)) {
      files.push_back(path);
      continue;
    }
    Strings found;
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      const Path type = entry.path().extension();
      if ((type == ".npy" || type == ".npz" || type == ".json") && !entry.path().filename().string().starts_with('.'))
        found.push_back(entry.path().string());
    }
    std::ranges::sort(found, naturally_before);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

}  // namespace

StoredSets sets_in(const std::vector<Path>& paths, const Strings& inputs) {
  const std::vector<Path> files = files_among(paths);
  StoredSets sets;
  for (auto file = files.begin(); file != files.end();) {
    if (file->extension() != ".npy" && file->extension() != ".npz") {
      for (NamedTensors& set : read_tensor_file(*file++)) sets.emplace_back([set = std::move(set)] { return set; });
      continue;
    }
    std::vector<Path> group{*file++};
    while (group[0].extension() == ".npy" && group.size() < inputs.size() && file != files.end() &&
           file->extension() == ".npy")
      group.push_back(*file++);
    sets.emplace_back([group, inputs] {
      NamedTensors set;
      for (const Path& path : group) std::ranges::move(read_tensor_file(path).at(0), std::back_inserter(set));
      // A file that isn't named after an input stands for the one in its position.
      for (size_t i = 0; group[0].extension() == ".npy" && i < std::min(set.size(), inputs.size()); ++i) {
        if (!std::ranges::contains(inputs, set[i].first)) set[i].first = inputs[i];
      }
      return set;
    });
  }
  return sets;
}

void run_script(const InputOptions& options, size_t most, const std::function<void(NamedTensors)>& take) {
  const auto in_script = [&](const auto& work) { return in_context([&] { return options.script.string(); }, work); };
  Worker loader = in_script([&] {
    require(std::filesystem::is_regular_file(options.script), "there is no such script");
    return Worker("load_data", "Python", {{"script", options.script.string()}, {"function", options.script_function}},
                  options.pythons);
  });
  for (size_t count = 0; count < most; ++count) {
    NamedTensors set = in_script([&] { return loader.call("next", {}, {}); });
    require(!set.empty() || count > 0, "{} gives no inputs", options.script.string());
    if (set.empty()) break;
    take(std::move(set));
  }
}

}  // namespace netgraft
