#include "workers/inputs/file_matching.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "surgery/interface.hpp"
#include "workers/npy.hpp"

namespace netgraft {
namespace {

using Kind = DataFile::Kind;
using DataFiles = std::vector<DataFile>;

std::optional<Kind> kind_of(const Path& path) {
  const std::string extension = lowercase(path.extension().string());
  if (extension == ".npy") return Kind::Array;
  if (extension == ".npz") return Kind::Archive;
  if (extension == ".json") return Kind::Json;
  if (extension == ".jpg" || extension == ".jpeg" || extension == ".jfif" || extension == ".png") return Kind::Image;
  return std::nullopt;
}

/// The runs of letters and of digits, so that "input.1", "input_1" and "input1" are alike.
Strings words_of(std::string_view name) {
  enum class Sort : uint8_t { Separator, Letter, Digit };
  Strings words;
  Sort previous = Sort::Separator;
  for (const char letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    Sort sort = std::isalpha(code) != 0 || code >= 0x80 ? Sort::Letter : Sort::Separator;
    if (std::isdigit(code) != 0) sort = Sort::Digit;
    if (sort != Sort::Separator && sort != previous) words.emplace_back();
    if (sort != Sort::Separator) words.back() += letter;
    previous = sort;
  }
  return words;
}

/// An input's name among the words of a file's.
struct Mention {
  size_t input;
  size_t first;
  size_t end;
  bool has_same_case;
  /// The other words, which the files of one set share.
  std::string rest;

  /// "attention_mask" outranks the "mask" in it, and "X" is not for the input "x" if there is an input "X".
  bool outranks(const Mention& other) const {
    if (first == other.first && end == other.end) return has_same_case && !other.has_same_case;
    return first <= other.first && end >= other.end;
  }
};

/// One for each input that the file may be named after.
std::vector<Mention> mentions_in(const DataFile& file, const Values& inputs) {
  const Strings words = words_of(file.label);
  std::vector<Mention> all;
  for (size_t input = 0; input < inputs.size(); ++input) {
    for (const std::string_view spelling : {std::string_view(inputs[input]->name), without_port(inputs[input]->name)}) {
      const Strings name = words_of(spelling);
      const auto found = std::ranges::search(words, name, {}, lowercase, lowercase);
      if (found.empty()) continue;
      Strings rest(words.begin(), found.begin());
      const size_t first = rest.size();
      rest.insert(rest.end(), found.end(), words.end());
      all.push_back({input, first, first + name.size(), std::ranges::equal(found, name),
                     lowercase(fmt::to_string(fmt::join(rest, "_")))});
      // "x:0" is spelled out only with its colon, as the 0 of "x_0" numbers the file.
      if (spelling == without_port(spelling) || file.label.contains(spelling)) break;
      all.pop_back();
    }
  }
  std::vector<Mention> best;
  for (const Mention& mention : all) {
    if (std::ranges::none_of(all, [&](const Mention& other) { return other.outranks(mention); }))
      best.push_back(mention);
  }
  return best;
}

std::string advice_for(const Values& inputs) {
  return fmt::format(
      "name the files of each set after the inputs, as in {}_0.npy and {}_0.npy, or put them in one .npz",
      fmt::join(words_of(without_port(inputs[0]->name)), "_"), fmt::join(words_of(without_port(inputs[1]->name)), "_"));
}

/// From the files of each input to those of each set.
std::vector<DataFiles> paired_in_order(const std::vector<DataFiles>& by_input, const Values& inputs) {
  std::vector<DataFiles> sets(by_input[0].size());
  for (size_t input = 0; input < inputs.size(); ++input) {
    require(by_input[input].size() == sets.size(), "there are {} files for the input '{}', but {} for '{}'",
            sets.size(), inputs[0]->name, by_input[input].size(), inputs[input]->name);
    for (size_t i = 0; i < sets.size(); ++i) sets[i].push_back(by_input[input][i]);
  }
  return sets;
}

std::vector<DataFiles> paired_by_name(const std::vector<DataFiles>& by_input, const Values& inputs) {
  std::map<std::string, std::map<size_t, DataFile>> by_rest;
  Strings order;
  for (const DataFiles& files : by_input) {
    for (const DataFile& file : files) {
      const Mention mention = mentions_in(file, inputs).at(0);
      if (!by_rest.contains(mention.rest)) order.push_back(mention.rest);
      const auto [entry, is_new] = by_rest[mention.rest].emplace(mention.input, file);
      require(is_new, "{} and {} are both for the input '{}' of one set; rename or remove one",
              entry->second.path.string(), file.path.string(), inputs[mention.input]->name);
    }
  }
  std::vector<DataFiles> sets;
  for (const std::string& rest : order) {
    const auto& files = by_rest[rest];
    DataFiles& set = sets.emplace_back();
    for (size_t input = 0; input < inputs.size(); ++input) {
      require(files.contains(input), "no file for the input '{}' goes with {}; {}", inputs[input]->name,
              files.begin()->second.path.string(), advice_for(inputs));
      set.push_back(files.at(input));
    }
  }
  return sets;
}

/// Whether the file's name is one word of the input's, as "mask" is of "attention_mask".
bool abbreviates(const DataFile& file, const Value& input) {
  const std::string name = lowercase(file.label);
  return name.size() > 2 && std::ranges::contains(words_of(input.name), name, lowercase);
}

std::vector<DataFiles> by_position(const DataFiles& files, const Values& inputs) {
  require(files.size() % inputs.size() == 0, "the inputs {} need a file each, but there are {}",
          quoted_list(names_of(inputs)), files.size());
  std::vector<DataFiles> by_input(inputs.size());
  for (size_t i = 0; i < files.size(); ++i) {
    const size_t input = i % inputs.size();
    const std::vector<Mention> mentions = mentions_in(files[i], inputs);
    if (!mentions.empty() && !std::ranges::contains(mentions, input, &Mention::input)) {
      fail("{} is named after the input '{}', but stands in the place of '{}'; {}", files[i].path.string(),
           inputs[mentions[0].input]->name, inputs[input]->name, advice_for(inputs));
    }
    for (const Value* other : inputs) {
      require(!abbreviates(files[i], *other) || abbreviates(files[i], *inputs[input]),
              "{} seems to be for the input '{}', but stands in the place of '{}'; {}", files[i].path.string(),
              other->name, inputs[input]->name, advice_for(inputs));
    }
    by_input[input].push_back(files[i]);
  }
  return paired_in_order(by_input, inputs);
}

bool suits(const std::optional<Tensor>& array, const Value& input) {
  if (!array) return input.has_rank() && (input.rank() == 3 || input.rank() == 4);
  const auto allows = [](Dim size, int64_t given) { return !size.is_constant() || size == given; };
  return is_float(array->dtype()) == is_float(input.dtype()) &&
         (!input.has_rank() || std::ranges::equal(input.shape(), array->shape(), allows));
}

/// For files whose names say nothing, if each suits only one input.
std::vector<DataFiles> by_shape_and_type(const DataFiles& files, const Values& inputs) {
  std::vector<DataFiles> by_input(inputs.size());
  for (const DataFile& file : files) {
    std::optional<Tensor> array;
    if (file.kind == Kind::Array) array = read_array_file(file.path);
    const auto is_suited = [&](const Value* input) { return suits(array, *input); };
    require(std::ranges::count_if(inputs, is_suited) == 1,
            "neither the name nor the shape and type of {} tell which of the inputs {} it is for; {}",
            file.path.string(), quoted_list(names_of(inputs)), advice_for(inputs));
    by_input[std::ranges::find_if(inputs, is_suited) - inputs.begin()].push_back(file);
  }
  return paired_in_order(by_input, inputs);
}

/// Data sets keep labels and annotations in JSON files beside their images.
bool holds_saved_inputs(const Path& json) {
  constexpr size_t kStart = 4096;
  const Bytes content = FileRange::open(json).read();
  const std::string_view start = content.view.substr(0, kStart);
  // Saved outputs hold arrays too, in a list under this key.
  return start.contains("\"array\"") && !start.contains("\"lst\": [");
}

bool is_hidden(const Path& path) { return path.filename().string().starts_with('.'); }

/// Links to folders are followed at the first level alone, so that no cycle is.
void collect(const Path& folder, const Path& inside, DataFiles& found, Strings& left_out) {
  std::vector<Path> folders;
  const size_t before = found.size();
  for (const auto& entry : std::filesystem::directory_iterator(folder / inside)) {
    if (is_hidden(entry.path())) continue;
    const Path name = inside / entry.path().filename();
    if (entry.is_directory()) {
      if (inside.empty() || !entry.is_symlink()) folders.push_back(name);
    } else if (const auto kind = kind_of(name)) {
      found.push_back({entry.path(), *kind, Path(name).replace_extension().string()});
    } else {
      left_out.push_back(name.string());
    }
  }
  const auto is_data = [](const DataFile& file) { return file.kind != Kind::Json || holds_saved_inputs(file.path); };
  const bool has_data = std::ranges::any_of(std::span(found).subspan(before), is_data);
  for (const Path& name : folders) {
    if (has_data) {
      left_out.push_back((name / "").string());
    } else {
      collect(folder, name, found, left_out);
    }
  }
}

}  // namespace

bool is_data_file(const Path& path) { return kind_of(path).has_value(); }

DataFile named_data_file(const Path& path) { return {path, kind_of(path).value_or(Kind::Json), path.stem().string()}; }

std::vector<DataFile> data_files_in(const Path& folder, const Values& inputs) {
  DataFiles found;
  Strings left_out;
  collect(folder, "", found, left_out);
  const auto is_label = [](const DataFile& file) { return file.kind == Kind::Json && !holds_saved_inputs(file.path); };
  // With nothing else, a JSON file is read, so that the error says what is wrong with it.
  const bool has_data = !std::ranges::all_of(found, is_label);
  const auto is_whole = [&](const DataFile& file) {
    return file.kind != Kind::Image && !is_label(file) && (inputs.size() == 1 || !file.holds_one_input());
  };
  // Beside arrays that feed the model by themselves, images are what those were made from.
  const bool has_arrays = std::ranges::any_of(found, is_whole);
  DataFiles files;
  for (DataFile& file : found) {
    if ((has_data && is_label(file)) || (has_arrays && file.kind == Kind::Image)) {
      left_out.push_back(file.path.lexically_relative(folder).string());
    } else {
      files.push_back(std::move(file));
    }
  }
  std::ranges::sort(left_out, naturally_before);
  require(!files.empty(), "{} holds no .npy, .npz, JSON, JPEG or PNG file{}", folder.string(),
          left_out.empty() ? "" : ", only " + quoted_list(left_out, 3));
  if (!left_out.empty()) log::warning("These files of {} are left out: {}", folder.string(), quoted_list(left_out, 3));
  std::ranges::sort(files, naturally_before, [](const DataFile& file) { return file.path.string(); });
  if (inputs.size() > 1) std::ranges::stable_partition(files, &DataFile::holds_one_input);
  return files;
}

std::vector<std::vector<DataFile>> match_to_inputs(const DataFiles& files, const Values& inputs, bool is_ordered) {
  require(!inputs.empty(), "the model has no input for {}", files.at(0).path.string());
  if (inputs.size() == 1) return paired_in_order({files}, inputs);
  std::vector<DataFiles> by_input(inputs.size());
  Strings unnamed;
  for (const DataFile& file : files) {
    const std::vector<Mention> mentions = mentions_in(file, inputs);
    if (mentions.size() > 1 && !is_ordered) {
      fail("{} may be for the input '{}' or for '{}'; {}", file.path.string(), inputs[mentions[0].input]->name,
           inputs[mentions[1].input]->name, advice_for(inputs));
    }
    if (mentions.size() == 1) {
      by_input[mentions[0].input].push_back(file);
    } else {
      unnamed.push_back(file.path.string());
    }
  }
  const bool names_all_inputs = std::ranges::none_of(by_input, &DataFiles::empty);
  if (is_ordered)
    return names_all_inputs && unnamed.empty() ? paired_in_order(by_input, inputs) : by_position(files, inputs);
  if (!names_all_inputs) return by_shape_and_type(files, inputs);
  if (!unnamed.empty())
    log::warning("These files are named after no input, and are left out: {}", quoted_list(unnamed, 3));
  const bool is_one_set = files.size() - unnamed.size() == inputs.size();
  return is_one_set ? paired_in_order(by_input, inputs) : paired_by_name(by_input, inputs);
}

}  // namespace netgraft
