// The weight matrices of a graph, each with all nodes that read it.
#pragma once

#include "passes/quantize.hpp"

namespace netgraft {

/// As [terms, channels], so that each column belongs to one channel of a product, or to one entry of a table.
struct WeightMatrix {
  Value* weights;
  /// Whether it is stored as [channels, terms].
  bool is_transposed;
  /// MatMul and Gemm nodes, and Gather nodes.
  std::vector<Node*> products;
  std::vector<Node*> lookups;
  /// Whether 4 bits would do much harm: a table, a layer near either end, an attention's values, a router, or very
  /// few channels.
  bool is_sensitive = false;

  int64_t terms() const { return weights->dim(is_transposed ? 1 : 0).value(); }
  int64_t channels() const { return weights->dim(is_transposed ? 0 : 1).value(); }
};

/// Trained float matrices that are worth quantising, and that only chosen products and lookups read.
std::vector<WeightMatrix> weight_matrices(Graph& graph, const NodeChoice& is_chosen);
/// The convolutions and products with weights that no other one follows.
std::vector<const Node*> last_layers(const Graph& graph);

}  // namespace netgraft
