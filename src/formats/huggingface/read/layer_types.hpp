// Models in which some layers see only a window of tokens.
#pragma once

#include "formats/huggingface/read/config.hpp"

namespace netgraft::huggingface {

inline constexpr const char* kFullAttention = "full_attention";
inline constexpr const char* kSlidingAttention = "sliding_attention";

/// Whether each layer has a window: by layer_types, or else by the architecture's own rule.
std::vector<bool> sliding_layers(const Config& config, int64_t layers, const std::function<bool(int64_t)>& usual);

}  // namespace netgraft::huggingface
