#include "frontend/attached_files.hpp"

#include <absl/strings/escaping.h>

#include "support/log.hpp"
#include "support/model_json.hpp"

namespace netgraft {
namespace {

constexpr uint64_t kLargestExtraFile = 16 << 20;

bool is_text(const std::string& content) {
  using enum ModelJson::error_handler_t;
  const ModelJson text = content;
  return text.dump(-1, ' ', false, ignore) == text.dump(-1, ' ', false, replace);
}

}  // namespace

Metadata as_metadata(const std::map<std::string, FileRange>& attached) {
  constexpr int kDeepestMember = 32;
  std::map<std::string, std::string> files;
  std::map<std::string, std::string> members;
  for (const auto& [name, file] : attached) {
    if (file.size() == 0) continue;
    if (file.size() > kLargestExtraFile || !is_text(name)) {
      log::warning("The extra file '{}' is left out of the metadata: it is over 16 MB, or its name is no text", name);
      continue;
    }
    const std::string content(file.read().view);
    if (!is_text(content)) {
      files[name + ".base64"] = absl::Base64Escape(content);
      continue;
    }
    files[name] = content;
    const auto is_shallow = [](int depth, ModelJson::parse_event_t, ModelJson&) { return depth < kDeepestMember; };
    const ModelJson json = ModelJson::parse(content, is_shallow, false);
    if (!json.is_object()) continue;
    for (const auto& [key, value] : json.items())
      members.emplace(key, value.is_string() ? value.get<std::string>() : value.dump());
  }
  files.merge(members);
  // netgraft's own entries say what it did.
  std::erase_if(files, [](const auto& entry) { return entry.first.starts_with("netgraft"); });
  return {files.begin(), files.end()};
}

}  // namespace netgraft
