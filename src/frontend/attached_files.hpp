// Files that come with a model, such as its labels, become its metadata.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "platform/file_range.hpp"

namespace netgraft {

using Metadata = std::vector<std::pair<std::string, std::string>>;

/// Each under its name, or if it is no text as NAME.base64. The members of one that is a JSON object are entries too.
Metadata as_metadata(const std::map<std::string, FileRange>& attached);

}  // namespace netgraft
