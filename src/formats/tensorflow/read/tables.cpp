#include "formats/tensorflow/read/tables.hpp"

#include <algorithm>

#include "formats/tensorflow/read/schema.pb.h"
#include "platform/confined.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft::tensorflow {
namespace {

constexpr int64_t kWholeLine = -2;
constexpr int64_t kLineNumber = -1;

bool fills_table(const proto::NodeDef& node) {
  return (node.op().starts_with("InitializeTable") && !node.op().ends_with("Dataset")) ||
         node.op().starts_with("LookupTableImport");
}

bool is_assignment(const proto::NodeDef& node) { return node.op() == "AssignVariableOp"; }

Tensor column(const std::vector<std::string_view>& lines, int64_t index, DType dtype, const Attributes& settings) {
  const std::string delimiter = settings.text("delimiter", "\t");
  require(delimiter.size() == 1, "its delimiter must be one character");
  Strings words;
  for (const std::string_view line : lines) {
    const auto fields = split(line, delimiter[0]);
    require(index >= kWholeLine && index < std::ssize(fields), "line {} has no column {}", words.size() + 1, index);
    if (index == kLineNumber) {
      words.push_back(std::to_string(std::ssize(words) + settings.integer("offset", 0)));
    } else {
      words.emplace_back(index == kWholeLine ? line : fields[index]);
    }
  }
  const Ints shape{std::ssize(words)};
  if (dtype == DType::String) return Tensor::of_strings(shape, std::move(words));
  const auto numbers = [&](auto parse) {
    std::vector<typename decltype(parse(""))::value_type> parsed;
    for (const std::string& word : words) {
      const auto number = parse(trimmed(word));
      require(number.has_value(), "line {} has '{}' in place of a number", parsed.size() + 1, word);
      parsed.push_back(*number);
    }
    return parsed;
  };
  return is_float(dtype) ? Tensor::of_reals(dtype, shape, numbers(parse_real))
                         : Tensor::of_ints(dtype, shape, numbers(parse_integer));
}

}  // namespace

bool is_table(const proto::NodeDef& node) { return node.op() == "HashTable" || node.op() == "HashTableV2"; }

std::optional<Endpoint> Tables::filler_of(Endpoint table) {
  if (!fillers_) {
    fillers_.emplace();
    for (const Endpoint filler : startup_.initializers(fills_table))
      run_fillers_.emplace(program_.origin_of(filler, 0), filler);
    for (const Endpoint filler : program_.all_nodes(fills_table))
      fillers_->emplace(program_.origin_of(filler, 0), filler);
  }
  table.output = 0;
  if (const auto run = run_fillers_.find(table); run != run_fillers_.end()) return run->second;
  require(fillers_->count(table) <= 1,
          "several nodes fill the table, and the file doesn't say which is run; export a SavedModel with that one as "
          "its main_op");
  const auto found = fillers_->find(table);
  return found != fillers_->end() ? std::optional(found->second) : std::nullopt;
}

/// The stored path is one on the author's machine. Saving copies the file to assets/, and loading feeds that path.
Path Tables::asset_of(Endpoint filler) {
  Endpoint path = program_.origin_of(filler, 1);
  if (path.definition().op() == "ReadVariableOp") path = program_.origin_of(path, 0);
  if (is_variable(path.definition())) {
    const std::vector<Endpoint> writes = program_.all_nodes(is_assignment);
    const auto write = std::ranges::find(writes, path, [&](Endpoint node) { return program_.origin_of(node, 0); });
    if (write != writes.end()) path = program_.origin_of(*write, 1);
  }
  const proto::AttrValue* stored = find_attribute(path.definition(), "value");
  std::string name = stored != nullptr && stored->tensor().string_val_size() == 1 ? stored->tensor().string_val(0) : "";
  name = name.substr(name.find_last_of("/\\") + 1);
  name = startup_.asset_at(path).value_or(name);
  require(!name.empty(), "it is filled from a file whose name is computed, which is not supported");
  for (const Path& folder : {folder_ / "assets", folder_}) {
    const auto file = confined_path(folder, name, folder_ / "saved_model.pb");
    if (file && std::filesystem::is_regular_file(*file)) return *file;
  }
  fail("it is filled from '{}'; put that file in {}", name, (folder_ / "assets").string());
}

std::optional<std::pair<Tensor, Tensor>> Tables::read_file(Endpoint filler, const proto::NodeDef& table) {
  if (!filler.definition().op().starts_with("InitializeTableFromTextFile")) return std::nullopt;
  const Attributes settings = attributes_of(filler.definition(), program_.payloads());
  const Attributes types = attributes_of(table, program_.payloads());
  const Path file = asset_of(filler);
  return in_context([&] { return file.string(); },
                    [&] {
                      // TensorFlow drops a carriage return at the end of a line, and keeps a byte order mark.
                      std::string text(FileRange::open(file).read().view);
                      if (text.ends_with('\n')) text.pop_back();
                      std::vector<std::string_view> lines = split(text, '\n');
                      for (std::string_view& line : lines) {
                        if (line.ends_with('\r')) line.remove_suffix(1);
                      }
                      const int64_t count = settings.integer("vocab_size", -1);
                      require(count <= std::ssize(lines), "it has {} of its {} lines", lines.size(), count);
                      if (count >= 0) lines.resize(count);
                      require(!std::ranges::contains(lines, ""), "it has an empty line, which TensorFlow refuses too");
                      return std::pair(
                          column(lines, settings.integer("key_index"), types.dtype("key_dtype"), settings),
                          column(lines, settings.integer("value_index"), types.dtype("value_dtype"), settings));
                    });
}

}  // namespace netgraft::tensorflow
