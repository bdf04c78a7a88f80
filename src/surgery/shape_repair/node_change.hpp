// A node at the new sizes, beside what it was at the old ones.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft::shape_repair {

/// What was known of a value. It outlives the value's graph.
struct ValueSnapshot {
  std::optional<Shape> shape;
  std::optional<Shape> elements;
  std::optional<Tensor> content;
};
std::vector<ValueSnapshot> snapshots_of(const Values& values, int opset);

struct Snapshot {
  std::vector<ValueSnapshot> inputs;
  std::vector<ValueSnapshot> outputs;
  Attributes attributes;
};
Snapshot snapshot_of(const Node& node, int opset);

/// Null unless `value` has had the same known rank all along.
const Shape* old_shape_of(const Value* value, const ValueSnapshot& old);
/// The axes that had a fixed size, and have another now.
Ints changed_axes_of(const Value* value, const ValueSnapshot& old);
/// Whether `value` is a constant, and the same as before.
bool is_same_constant(const Value* value, const ValueSnapshot& old, int opset);

struct NodeChange {
  Node& node;
  const Snapshot& old;
  int opset;

  /// Empty for an input that the node didn't have.
  const ValueSnapshot& old_input(size_t input) const;
  const Shape* old_shape(size_t input) const { return old_shape_of(node.input(input), old_input(input)); }
  const Shape* old_result() const;
  Ints changed_axes(size_t input) const { return changed_axes_of(node.input(input), old_input(input)); }
  /// The old size of an axis that was fixed and is different now.
  std::optional<int64_t> changed_from(size_t input, int64_t axis) const;

  /// Whether an operand, or one entry of it, is the same as before, and so not computed from the sizes that changed.
  bool is_baked(size_t input) const { return is_same_constant(node.input(input), old_input(input), opset); }
  bool is_baked(size_t input, int64_t entry) const;
};

}  // namespace netgraft::shape_repair
