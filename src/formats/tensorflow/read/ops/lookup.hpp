#pragma once

#include "builder/builder.hpp"

namespace netgraft::tensorflow {

/// For each of `queries` the value of its key, or else `fallback`.
Value* look_up(Builder& b, const Tensor& keys, Value* values, Value* queries, Value* fallback);
int64_t distinct_count(const Tensor& keys);

}  // namespace netgraft::tensorflow
