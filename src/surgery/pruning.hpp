// 2:4 sparsity: the two smallest of every four weights are zero, along the axis that Conv, Gemm or MatMul sums over.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/model.hpp"

namespace netgraft {

/// With TensorRT's own forms.
bool quantizes(const Node& node);
bool dequantizes(const Node& node);

/// For each initializer that a convolution or a matrix product reads, the axis that is summed over.
class SummedAxes {
 public:
  explicit SummedAxes(const Graph& graph);
  /// Nothing unless the weights can be made 2:4 sparse.
  std::optional<int64_t> prunable_axis(const Value& initializer) const;

 private:
  void follow(const Value* value, int64_t axis);

  std::unordered_map<const Value*, int64_t> axes_;
};

bool is_sparse(const Tensor& tensor, int64_t axis);
Tensor pruned(const Tensor& tensor, int64_t axis);
/// Prunes the main graph's initializers, and returns how many.
size_t prune_weights(Model& model);

}  // namespace netgraft
