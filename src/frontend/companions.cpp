#include "frontend/companions.hpp"

#include <algorithm>

#include "ir/tensor.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

constexpr size_t kMostCompanions = 200;

std::vector<Path> files_beside(const Path& named, const CompanionSearch& search) {
  std::vector<Path> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(named.parent_path() / ".", ignored)) {
    const Path name = entry.path().filename();
    const bool has_extension = std::ranges::contains(search.extensions, lowercase(name.extension().string()));
    if (has_extension && name != named.filename() && entry.is_regular_file(ignored))
      files.push_back(named.parent_path() / name);
  }
  require(files.size() <= kMostCompanions, "more than {} files beside it may hold its {}; {}", kMostCompanions,
          search.role, search.advice);
  std::ranges::sort(files);
  return files;
}

std::vector<Path> those_that_pass(std::vector<Path> files, const std::function<void(const Path&)>& check) {
  std::erase_if(files, [&](const Path& file) {
    try {
      check(file);
      return false;
    } catch (const Error& error) {
      log::verbose("{} doesn't fit: {}", file.string(), error.what());
      return true;
    }
  });
  return files;
}

}  // namespace

std::optional<Path> find_companion(const Path& named, const CompanionSearch& search) {
  std::vector<Path> files = those_that_pass(files_beside(named, search), search.check_names);
  if (files.empty()) return std::nullopt;
  if (files.size() > 1) {
    // If none passes, something else is in the way, and the user's choice will show what.
    if (auto fitting = those_that_pass(files, search.check_shapes); !fitting.empty()) files = std::move(fitting);
  }
  Strings names;
  for (const Path& file : files) names.push_back(file.filename().string());
  const std::string folder = named.has_parent_path() ? fmt::format(", in {}", (named.parent_path() / "").string()) : "";
  require(files.size() == 1, "its {} may be in any of {}{}; {}", search.role, quoted_list(names), folder,
          search.advice);
  log::info("Reading the {} from {}, the one file beside it that fits", search.role, files[0].string());
  return files[0];
}

}  // namespace netgraft
