// PyTorch's operators leave guards of their own, when they work out whether a tensor is contiguous: that a dimension
// isn't 1, and that a slice isn't the whole. The values don't depend on those.
#pragma once

#include <unordered_set>

#include "formats/torch/read/exported_graph.hpp"
#include "formats/torch/read/formula.hpp"
#include "ir/dim_parts.hpp"

namespace netgraft::torch {

class LayoutGuards {
 public:
  explicit LayoutGuards(const Json& graph);
  /// Whether a guard, in the symbols of the file, is one of these.
  bool includes(const Formula& guard) const;

 private:
  void read_graph(const Json& graph);
  void read_node(const Json& node, const std::map<std::string, Shape>& shapes);
  bool is_made_of_dimensions(const Formula& formula) const;

  std::unordered_set<Dim, DimHash> dimensions_;
  /// Those that squeeze() would have removed if they were 1.
  std::unordered_set<Dim, DimHash> squeezed_;
  /// By how much slices are shorter than what they are cut from.
  std::unordered_set<Dim, DimHash> cut_off_;
};

}  // namespace netgraft::torch
