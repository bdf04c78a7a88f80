#include "driver/result_folder.hpp"

#include <deque>

#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "platform/output_transaction.hpp"
#include "support/file_record.hpp"

namespace netgraft {
namespace {

bool holds(const Path& file, const Bytes& content) {
  std::error_code ignored;
  const Peeking peeking;
  return is_regular_file(file, ignored) && FileRange::open(file).read().view == content.view;
}

/// Whether a model lies beside `output` that is none of the `owned` files.
bool has_neighbour(const Path& output, const std::vector<Path>& owned) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(absolute(output).parent_path(), ignored)) {
    const Path path = output.parent_path() / entry.path().filename();
    const bool is_model = path.extension() == output.extension() && !path.filename().native().contains(".failed");
    if (is_model && path != output && !std::ranges::contains(owned, path)) return true;
  }
  return false;
}

}  // namespace

Path path_of_part(const Path& output, const std::string& part) {
  constexpr std::string_view kUsualStem = "model";
  const std::string name = output.filename().string();
  if (name.starts_with(kUsualStem)) return output.parent_path() / (part + name.substr(kUsualStem.size()));
  return output.parent_path() / fmt::format("{}_{}{}", output.stem().string(), part, output.extension().string());
}

ResultFolder::ResultFolder(const Path& output, const Strings& parts, std::vector<SideFile> side_files)
    : output_(output), folder_(output.parent_path()), record_(fmt::format(".{}.files", output.filename().string())) {
  if (parts.empty() && side_files.empty()) return;
  if (Destination(output).is_stream) {
    require(parts.empty(), "{} is a device or a pipe, and the result has several files", output.string());
    return;
  }
  owned_ = recorded_files(folder_, record_);
  // Another model in the folder reads the same config and tokenizer.
  if (has_neighbour(output, owned_)) {
    std::erase_if(
        owned_, [&](const Path& path) { return path.extension() != output.extension() && path != folder_ / record_; });
  }
  for (const Path& path : owned_) OutputTransaction::current().add_owned(path);
  for (const std::string& part : parts) {
    const Path& file = parts_.emplace_back(path_of_part(output, part));
    // A result that is a folder has a list of its own.
    if (!is_directory(file)) plan_output({file, "a part of the result"});
  }
  for (SideFile& file : side_files) {
    const Path path = folder_ / file.name;
    side_file_names_.push_back(file.name.string());
    const bool is_ours = std::ranges::contains(owned_, path) && !OutputTransaction::current().is_input(path);
    if (!is_ours && holds(path, file.content)) {
      std::erase(owned_, path);
      continue;
    }
    plan_output({path, "a file that goes with the model, which --model-only leaves out"});
    written_.push_back(std::move(file));
  }
  if (!parts_.empty() || !written_.empty()) plan_output({folder_ / record_, "the list of the result's files"});
}

void ResultFolder::write() const {
  if (parts_.empty() && written_.empty()) return;
  std::vector<RecordedFile> recorded;
  for (const Path& part : parts_) {
    const Path staged = preview_of(part);
    if (is_regular_file(staged)) recorded.push_back({part.filename(), file_size(staged), checksum_of_file(staged)});
  }
  std::deque<OutputFile> files;
  for (const auto& [name, content] : written_) {
    files.emplace_back(folder_ / name).write_at(0, content.view);
    recorded.push_back({name, content.size(), checksum_of(content.view)});
  }
  files.emplace_back(folder_ / record_).write_at(0, with_file_record("", record_, recorded));

  std::vector<Path> stale = owned_;
  std::erase_if(stale, [&](const Path& path) {
    const auto is_it = [&](const RecordedFile& file) { return folder_ / file.name == path; };
    return path == folder_ / record_ || path == output_ || std::ranges::any_of(recorded, is_it) ||
           OutputTransaction::current().is_input(path);
  });
  const auto all =
      files | std::views::transform([](OutputFile& file) { return &file; }) | std::ranges::to<std::vector>();
  OutputFile::commit_together(folder_, all, stale);
}

Strings ResultFolder::side_file_names() const { return side_file_names_; }

}  // namespace netgraft
