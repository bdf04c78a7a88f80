#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/file_range.hpp"

namespace netgraft {

/// What a file is, if it is what a download or a clone leaves in place of a model or its weights.
std::optional<std::string_view> stand_in_for_model(std::string_view content);
/// The same for the files in the model's folder that belong to it, naming the first one.
std::optional<std::string> stand_in_among(const Path& model, const Path& weights);
/// What to say of a file or a folder that no frontend recognises. Throws if it can't be read.
std::string_view what_else(const Path& path);

}  // namespace netgraft
