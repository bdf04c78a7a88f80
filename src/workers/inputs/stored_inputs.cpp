#include "workers/inputs/stored_inputs.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "platform/error.hpp"
#include "workers/data_files.hpp"
#include "workers/inputs/file_matching.hpp"
#include "workers/npy.hpp"
#include "workers/worker.hpp"

namespace netgraft {

namespace {

using Kind = DataFile::Kind;
using Files = std::vector<DataFile>;

/// Empty for an input that gets arrays.
using ImageInputs = std::vector<std::optional<ImageInput>>;

ImageInputs image_inputs_for(const std::vector<Files>& rows, const Values& inputs, const InputOptions& options) {
  ImageInputs found(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto is_image = [&](const Files& row) { return row[i].kind == Kind::Image; };
    if (std::ranges::none_of(rows, is_image)) continue;
    require(std::ranges::all_of(rows, is_image), "the input '{}' is given both images and arrays; give one kind",
            inputs[i]->name);
    in_context([&] { return fmt::format("{}: the input '{}'", rows[0][i].path.string(), inputs[i]->name); },
               [&] { found[i].emplace(*inputs[i], shape_given_for(*inputs[i], i, options), options.images); });
  }
  return found;
}

/// Images are put together in batches, and the last batch is filled up from the first images.
void add_sets(const std::vector<Files>& rows, const Values& inputs, const InputOptions& options, StoredSets& sets) {
  const ImageInputs images = image_inputs_for(rows, inputs, options);
  const auto rows_taken_by = [&](size_t input) { return images[input] ? images[input]->batch_size() : 1; };
  const int64_t batch_size = rows_taken_by(0);
  for (size_t i = 1; i < inputs.size(); ++i) {
    require(rows_taken_by(i) == batch_size,
            "a set takes {} files for the input '{}', but {} for '{}'; use a batch size of 1, or .npz files",
            batch_size, inputs[0]->name, rows_taken_by(i), inputs[i]->name);
  }
  for (int64_t first = 0; first < std::ssize(rows); first += batch_size) {
    std::vector<std::vector<Path>> paths(inputs.size());
    for (int64_t row = first; row < first + batch_size; ++row) {
      for (size_t i = 0; i < inputs.size(); ++i) paths[i].push_back(rows[row % rows.size()][i].path);
    }
    sets.emplace_back([paths, images, names = names_of(inputs)] {
      NamedTensors set;
      for (size_t i = 0; i < names.size(); ++i)
        set.emplace_back(names[i], images[i] ? images[i]->read(paths[i]) : read_array_file(paths[i][0]));
      return set;
    });
  }
}

void add_sets_in(const Files& files, bool is_ordered, const Values& inputs, const InputOptions& options,
                 StoredSets& sets) {
  for (auto file = files.begin(); file != files.end();) {
    if (file->holds_one_input()) {
      const auto end = std::find_if_not(file, files.end(), std::mem_fn(&DataFile::holds_one_input));
      add_sets(match_to_inputs({file, end}, inputs, is_ordered), inputs, options, sets);
      file = end;
      continue;
    }
    if (file->kind == Kind::Archive) {
      sets.emplace_back([path = file->path] { return read_tensor_file(path).at(0); });
    } else {
      for (NamedTensors& set : read_tensor_file(file->path)) sets.emplace_back([set = std::move(set)] { return set; });
    }
    ++file;
  }
}

}  // namespace

StoredSets sets_in(const InputOptions& options, const Values& inputs) {
  StoredSets sets;
  bool has_images = false;
  const auto add = [&](const Files& files, bool is_ordered) {
    has_images = has_images || std::ranges::contains(files, Kind::Image, &DataFile::kind);
    add_sets_in(files, is_ordered, inputs, options, sets);
  };
  Files named;
  for (const Path& path : options.files) {
    if (is_directory(path)) {
      add(std::exchange(named, {}), true);
      add(data_files_in(path, inputs), false);
    } else {
      named.push_back(named_data_file(path));
    }
  }
  add(named, true);
  require(has_images || options.images == ImageOptions(),
          "the --image flags apply to JPEG and PNG files, and --load-inputs gives none");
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
