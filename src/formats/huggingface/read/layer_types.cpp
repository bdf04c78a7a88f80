#include "formats/huggingface/read/layer_types.hpp"

#include <fmt/format.h>

namespace netgraft::huggingface {

std::vector<bool> sliding_layers(const Config& config, int64_t layers, const std::function<bool(int64_t)>& usual) {
  const Strings types = config.texts("layer_types");
  const auto is_known = [](const std::string& type) { return type == kFullAttention || type == kSlidingAttention; };
  if (config.has("layer_types") && (std::ssize(types) != layers || !std::ranges::all_of(types, is_known)))
    config.refuse("layer_types", fmt::format("it must have {} or {} for each of {} layers", kFullAttention,
                                             kSlidingAttention, layers));
  std::vector<bool> slides;
  for (int64_t layer = 0; layer < layers; ++layer)
    slides.push_back(types.empty() ? usual(layer) : types[layer] == kSlidingAttention);
  return slides;
}

}  // namespace netgraft::huggingface
