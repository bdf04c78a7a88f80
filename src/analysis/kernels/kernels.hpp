// Native evaluation of the operators that shapes and weights pass through. Large results are deferred tensors.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace netgraft {

using Tensors = std::vector<Tensor>;

/// The elements of `source` at `offset` plus an index times `strides`, for each index of `shape`. It must not hold
/// strings or packed types.
Tensor strided(const Tensor& source, Ints shape, const Ints& strides, int64_t offset = 0);
Ints row_major_strides(const Ints& shape);
/// The strides under which a tensor of shape `from` appears to have shape `to`.
Ints broadcast_strides(const Ints& from, const Ints& to);

Tensor transposed(const Tensor& source, const Ints& permutation);
Tensor broadcast_to(const Tensor& source, const Ints& shape);
Tensor concatenated(const Tensors& parts, int64_t axis);
Tensor converted(const Tensor& source, DType dtype);

/// How many leading inputs a data-moving operator takes its elements from. 0 for other operators.
size_t moved_operand_count(const Node& node);
/// Runs such an operator on `data`, with the parameters and the inferred shapes of `node`. Empty if it can't.
Tensors move_data(const Node& node, const Tensors& data);
/// Runs an element-wise operator whose inputs are all constants. Empty if there is no kernel for it.
Tensors compute_elementwise(const Node& node);

}  // namespace netgraft
