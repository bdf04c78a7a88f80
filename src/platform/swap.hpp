#pragma once

#include <span>
#include <system_error>

#include "platform/file_range.hpp"

namespace netgraft {

struct Replacement {
  Path name;
  /// The new file. Empty if the name is to lead nowhere.
  Path content;
};

/// One rename can replace only one file. So this first makes every name a link to its old file through one link in the
/// scratch folder `folder`, and then turns that to the new files. finish_switch() does the rest.
///
/// It changes no name, and returns false, if the file system has no links.
bool switch_names_at_once(const Path& folder, std::span<const Replacement> replacements);

/// Puts the files themselves in place of the names that lead into `folder`, however far the switch has come.
void finish_switch(const Path& folder, std::error_code& failure);

/// Whether `name` is such a link.
bool is_being_switched(const Path& name);

}  // namespace netgraft
