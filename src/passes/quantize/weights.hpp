// Stores the weights of matrix products, tables and convolutions as integers. It needs no data.
#pragma once

#include "passes/quantize.hpp"

namespace netgraft {

enum class WeightScheme : uint8_t {
  /// A scale for each channel. Activations are rounded to 8 bits while the model runs.
  Dynamic8,
  Blocks8,
  Blocks4,
};

/// For each tensor, the mean square of each channel along its last axis.
using ChannelPowers = std::function<std::vector<Reals>(const Values& tensors)>;

struct WeightOptions {
  WeightScheme scheme;
  std::optional<int64_t> block;
  IntegerForm form;
  NodeChoice is_chosen;
  /// It may be empty.
  ChannelPowers measure;
};

int lowest_opset_for(WeightScheme scheme, IntegerForm form);
/// Takes an inferred model. Throws if it has no such weights.
void quantize_weights(Model& model, const WeightOptions& options);

}  // namespace netgraft
