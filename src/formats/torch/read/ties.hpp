// Inputs may share the label of a dimension. Often an operator already needs them to agree there.
#pragma once

#include <unordered_map>

#include "ir/dim_parts.hpp"
#include "ir/graph.hpp"

namespace netgraft::torch {

class Ties {
 public:
  /// Looks at the nodes of `graph` that the `results` depend on.
  Ties(const Graph& graph, const Values& results);
  /// Whether the dimension with this label meets in an operator that needs it equal, or 1, in both inputs.
  bool are_tied(const Value* one, const Value* other, Dim label) const;

 private:
  /// One dimension of one input. Those that are tied form a tree.
  struct Member {
    const Value* input;
    Dim label;
    size_t parent;
  };

  /// Whether the graph reads a shape that has one of the labels in `size`.
  bool is_measured(Dim size);
  size_t root_of(size_t member) const;
  void tie(const Value* a, int64_t axis_of_a, const Value* b, int64_t axis_of_b);
  void tie_to_indices(const Value* data, const Value* indices);
  void tie_operands(const Node& node);
  void pass_on(const Node& node);

  std::vector<Member> members_;
  /// The values whose shapes are read.
  Values measured_;
  std::unordered_map<Dim, bool, DimHash> is_measured_;
  /// For each label that a value's shape or elements mention, the member that it came from.
  std::unordered_map<const Value*, std::vector<size_t>> origins_;
};

}  // namespace netgraft::torch
