// Our own shape rules, for the operators in which ONNX's inference loses symbols or time.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace netgraft {

using Types = std::vector<Type>;

struct ShapeRule {
  std::string_view op;
  /// Gives the types of the outputs, or none to leave the node to ONNX's inference.
  Types (*infer)(const Node&);
  /// The rule runs only if this many leading inputs are tensors of known rank.
  size_t ranked_inputs = 1;
};

std::span<const ShapeRule> movement_shape_rules();
std::span<const ShapeRule> compute_shape_rules();
Types elementwise_types(const Node& node);
Types reduction_types(const Node& node);

/// The type of input 0 with another shape.
inline Types shaped_like_input(const Node& node, Shape shape) { return {{node.input(0)->dtype(), std::move(shape)}}; }
/// An element of a shape operand as a size.
inline Dim as_size(Dim element) { return element.is_size() ? element : Dim::unknown(); }

/// The symbolic content of the outputs, whose types are already inferred.
void track_elements(Node& node);

}  // namespace netgraft
