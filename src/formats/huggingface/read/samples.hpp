// Inputs that a transformer could really get: a padded prompt, a step on a cache, and several tokens on a cache.
#pragma once

#include "formats/huggingface/read/config.hpp"
#include "ir/type.hpp"

namespace netgraft::huggingface {

struct SampledInput {
  /// As optimum calls it.
  std::string name;
  Type type;
};

std::vector<Tensor> sample_set(const std::vector<SampledInput>& inputs, const Config& config, size_t set);

}  // namespace netgraft::huggingface
