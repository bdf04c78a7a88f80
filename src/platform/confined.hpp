#pragma once

#include <optional>
#include <string_view>

#include "platform/file_range.hpp"

namespace netgraft {

/// Absolute, with links followed as far as the path exists.
Path resolved(const Path& path);

/// The file that `model` names as `name` in `folder`, with links resolved, unless that would lead out of the folder.
/// The file needn't exist.
std::optional<Path> confined_path(const Path& folder, std::string_view name, const Path& model);

}  // namespace netgraft
