// Whatever a folder holds and the graph doesn't use is an error, unless it is known not to matter.
#pragma once

#include "formats/huggingface/read/checkpoint.hpp"
#include "formats/huggingface/read/config.hpp"

namespace netgraft::huggingface {

/// `ignored` has the patterns of --ignore-unused.
void require_all_used(const Config& config, const Checkpoint& weights, const Strings& ignored);
/// Refuses packed weights and code of the publisher's, which no later step could make up for.
void require_stock_model(const Config& config, const Strings& ignored);

}  // namespace netgraft::huggingface
