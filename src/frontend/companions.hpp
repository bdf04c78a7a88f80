// Finds a model's weights beside its graph, or its graph beside its weights.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "platform/file_range.hpp"

namespace netgraft {

struct CompanionSearch {
  /// In lower case, with the dot.
  std::vector<std::string_view> extensions;
  /// "weights" or "graph", for messages.
  std::string_view role;
  /// What to do if several files fit.
  std::string_view advice;
  /// Each throws an Error for a file that doesn't fit. The second is asked only if several pass the first.
  std::function<void(const Path&)> check_names;
  std::function<void(const Path&)> check_shapes;
};

/// The one other file in the folder of `named` that fits, which is announced. Throws if several do.
std::optional<Path> find_companion(const Path& named, const CompanionSearch& search);

}  // namespace netgraft
