#include "platform/confined.hpp"

namespace netgraft {
namespace {

bool is_inside(const Path& file, const Path& folder) {
  const Path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

Path resolved(const Path& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path.empty() ? "." : path, ignored), ignored);
}

std::optional<Path> confined_path(const Path& folder, std::string_view name, const Path& model) {
  if (!Path(name).is_relative() || name.contains('\0') || !is_inside(Path(name).lexically_normal(), ".")) {
    return std::nullopt;
  }
  Path target = resolved(folder / name);
  // In a download cache, the model and its weights are both links into one folder of blobs.
  if (is_inside(target, resolved(folder)) || target.parent_path() == resolved(model).parent_path()) return target;
  return std::nullopt;
}

}  // namespace netgraft
