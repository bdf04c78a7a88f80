#pragma once

#include <map>

#include "ir/tensor.hpp"
#include "platform/file_range.hpp"
#include "support/model_json.hpp"

namespace netgraft::tfjs {

using Weights = std::map<std::string, Tensor>;

/// Those that the manifest of `model` lists, from the shards beside `file`. Quantised ones come as what they stand for.
Weights read_weights(const ModelJson& model, const Path& file);

}  // namespace netgraft::tfjs
