// What TensorRT's parser and builder refuse, worked out without them.
#pragma once

#include <string>

#include "backend/legalize.hpp"
#include "formats/tensorrt/write/release.hpp"

namespace netgraft::tensorrt {

inline constexpr std::string_view kNeedsPlugin = "it is not a standard operator, so it needs a plugin";
inline constexpr std::string_view kStallsBuilder = "the builder never ends on a batch of 1";

/// Empty if they take the node.
std::string objection_to(const Node& node, const Release& release);
/// For an inferred model: what they refuse, and what they would compute differently.
Refusals refusals_of(const Model& model, const Release& release);

/// `words` has spaces between them.
bool is_among(std::string_view word, std::string_view words);

}  // namespace netgraft::tensorrt
