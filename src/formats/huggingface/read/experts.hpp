#pragma once

#include "formats/huggingface/read/blocks.hpp"

namespace netgraft::huggingface {

struct Routing {
  /// The layer that scores the experts.
  std::string gate;
  int64_t experts;
  int64_t chosen;
  /// Whether the weights of those that are chosen add up to 1.
  bool renormalizes;
};

/// A mixture of experts. Each gets the rows of its own tokens, which may be none.
Value* mixture_of_experts(Network& net, Value* x, const Routing& routing,
                          const std::function<Value*(Value* rows, int64_t expert)>& run_expert);

}  // namespace netgraft::huggingface
