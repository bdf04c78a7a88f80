// Names the files that people hand over by mistake.
#include "frontend/mistakes.hpp"

#include <fmt/format.h>

#include <array>
#include <set>

#include "support/encoding.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

bool is_web_page(std::string_view content) {
  const std::string start = lowercase(trimmed(without_byte_order_mark(content).substr(0, 512)));
  return start.starts_with('<') && (start.contains("<html") || start.starts_with("<!doctype html") ||
                                    (start.starts_with("<?xml") && start.contains("<error>")));
}

}  // namespace

std::optional<std::string_view> stand_in_for_model(std::string_view content) {
  constexpr auto kStarts = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"version https://git-lfs", "this is a Git LFS pointer; fetch the model with `git lfs pull`"},
      {"\x1f\x8b\x08", "this is a gzip archive; unpack it first"},
      {"BZh91AY", "this is a bzip2 archive; unpack it first"},
      {"\xfd"
       "7zXZ\0"sv,
       "this is an xz archive; unpack it first"},
      {"\x28\xb5\x2f\xfd", "this is a zstd archive; unpack it first"},
      {"7z\xbc\xaf", "this is a 7z archive; unpack it first"},
      {"Rar!\x1a", "this is a RAR archive; unpack it first"},
  });
  for (const auto& [start, cause] : kStarts) {
    if (content.starts_with(start)) return cause;
  }
  if (content.size() > 262 && content.substr(257, 5) == "ustar") return "this is a tar archive; unpack it first";
  if (is_web_page(content))
    return "this is an HTML page or a server's error message, which a download left in place of the file; download "
           "the raw file again";
  return std::nullopt;
}

std::optional<std::string> stand_in_among(const Path& model, const Path& weights) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(model, ignored);
  const Path folder = is_folder ? model : model.has_parent_path() ? model.parent_path() : ".";
  std::set<Path> files;
  for (const auto& entry : fs::directory_iterator(folder / "variables", ignored)) files.insert(entry);
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (is_folder || name.starts_with(model.stem().string() + ".") || name == "__params__") files.insert(entry);
  }
  std::vector<Path> ordered{model, weights};
  ordered.insert(ordered.end(), files.begin(), files.end());
  for (const Path& file : ordered) {
    if (!fs::is_regular_file(file, ignored)) continue;
    const auto cause = stand_in_for_model(FileRange::open(file).read().view);
    const bool is_named = file == model || file == weights;
    // The archive that a model came in often lies beside it.
    if (!cause || (!is_named && (cause->contains("archive") || file.extension() == ".html"))) continue;
    return file == model ? std::string(*cause) : fmt::format("{}: {}", file.string(), *cause);
  }
  return std::nullopt;
}

std::string_view what_else(const Path& path) {
  if (fs::is_directory(path)) {
    return "the folder holds no saved_model.pb, no Paddle program and no config.json of transformers; for a model "
           "that is a file, such as a .keras file or a prototxt, name that file";
  }
  const Bytes bytes = FileRange::open(path).read();
  const std::string_view content = bytes.view;
  if (content.empty()) return "the file is empty";
  if (const auto cause = stand_in_for_model(content)) return *cause;
  if (content.starts_with("PK\x03\x04"))
    return "this zip archive is neither a .keras file nor one of PyTorch's; unpack it, and name the model in it";
  if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff"))
    return "this is UTF-16 text; save it as UTF-8";
  return "the file is corrupt, or in no format that netgraft reads; if you know which it is, say so with --from";
}

}  // namespace netgraft
