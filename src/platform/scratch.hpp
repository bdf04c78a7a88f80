// The folders behind ScratchFolder. Each is locked while its process lives, which tells a later run what is abandoned.
#pragma once

#include <vector>

#include "platform/file_range.hpp"

namespace netgraft {

Path make_scratch_folder(const Path& parent);
void remove_scratch_folder(const Path& folder);
/// Those of this process.
std::vector<Path> scratch_folders();

bool is_named_as_scratch(const Path& folder);
/// Removes what killed runs of this user have left in `parent`.
void remove_abandoned_scratch(const Path& parent);
/// TMPDIR, or /tmp.
Path temporary_folder();

}  // namespace netgraft
