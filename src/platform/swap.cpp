#include "platform/swap.hpp"

#include "platform/confined.hpp"
#include "platform/error.hpp"
#include "platform/scratch.hpp"

namespace netgraft {
namespace {

namespace fs = std::filesystem;

/// Touches none of the names. Links are relative, so that they hold if all is moved.
void prepare(const Path& folder, std::span<const Replacement> replacements) {
  fs::permissions(folder, fs::status(folder.parent_path()).permissions());
  for (const char* part : {"old", "new", "names"}) fs::create_directory(folder / part);
  for (size_t i = 0; i < replacements.size(); ++i) {
    const auto& [name, content] = replacements[i];
    const std::string number = std::to_string(i);
    const Path parent = resolved(name.parent_path());
    if (fs::exists(name)) fs::create_hard_link(fs::canonical(name), folder / "old" / number);
    if (!content.empty()) fs::create_hard_link(content, folder / "new" / number);
    fs::create_symlink((parent / name.filename()).lexically_relative(folder / "names"), folder / "names" / number);
    fs::create_symlink(folder.lexically_relative(parent) / "current" / number, folder / number);
  }
  fs::create_directory_symlink("old", folder / "current");
  fs::create_directory_symlink("new", folder / "next");
}

/// The name of the scratch folder through which `name` leads, or empty.
Path switching_folder(const Path& name) {
  std::error_code ignored;
  const Path way = fs::read_symlink(name, ignored).parent_path();
  return way.filename() == "current" && is_named_as_scratch(way.parent_path()) ? way.parent_path().filename() : Path();
}

}  // namespace

bool switch_names_at_once(const Path& folder, std::span<const Replacement> replacements) {
  try {
    prepare(resolved(folder), replacements);
  } catch (const fs::filesystem_error& error) {
    require(error.code() != std::errc::no_space_on_device, "cannot write in '{}': {}", folder.parent_path().string(),
            error.code().message());
    return false;
  }
  for (size_t i = 0; i < replacements.size(); ++i) fs::rename(folder / std::to_string(i), replacements[i].name);
  fs::rename(folder / "next", folder / "current");
  return true;
}

void finish_switch(const Path& folder, std::error_code& failure) {
  std::error_code missing;
  for (size_t i = 0; !failure; ++i) {
    const Path way = fs::read_symlink(folder / "names" / std::to_string(i), missing);
    if (missing) return;
    const Path name = folder / "names" / way;
    if (switching_folder(name) != folder.filename()) continue;
    const Path content = folder / "current" / std::to_string(i);
    if (fs::exists(content, failure)) {
      fs::rename(content, name, failure);
    } else if (!failure) {
      fs::remove(name, failure);
    }
  }
}

bool is_being_switched(const Path& name) { return !switching_folder(name).empty(); }

}  // namespace netgraft
