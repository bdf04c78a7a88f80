// The steps of for_predictor(), in their order, and the edits that they share.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "formats/paddle/write/predictor/pass.hpp"

namespace netgraft::paddle {

void protect_empty_tensors(Graph& graph, ProgramFormat format);
void fit_operands_to_kernels(Graph& graph, ProgramFormat format);
void make_layouts_plain(Graph& graph, ProgramFormat format);
void prevent_wrong_fusions(Graph& graph, ProgramFormat format);
/// Only for PIR.
void prevent_overwriting(Graph& graph);

inline bool is_any(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::contains(ops, node.op);
}
/// The producer, if it is one of `ops`.
Node* made_by(const Value* value, std::initializer_list<std::string_view> ops);
bool is_arithmetic_node(const Node& node);
bool is_convolution(const Node& node);
/// One of those that Paddle fuses into the operator before.
bool is_activation(const Node& node);
/// Whether the predictor gives the operator to oneDNN, if it works on float32.
bool has_onednn_kernel(const Node& node);
bool runs_on_onednn(const Node& node);
/// Whether both of the last two dimensions may be 1.
bool may_be_one_pixel(const Value& image);
/// Whether it is a constant, or will be once the predictor has folded it.
bool is_stored(const Value* value);
/// Whether the node adds a stored vector to a product with a stored matrix, which Paddle fuses into its fc.
bool is_dense_bias(const Node& node);

/// A new node before `position`, or at the end of `graph` if that is null.
Value* insert(Graph& graph, Node* position, std::string_view op, Values operands, Type type,
              Attributes attributes = {});
inline Value* insert(Node& position, std::string_view op, Values operands, Type type, Attributes attributes = {}) {
  return insert(position.graph(), &position, op, std::move(operands), std::move(type), std::move(attributes));
}
/// Gives `result` the type `inner`. Its name, its old type and its readers go to a new node that reads it, and that is
/// returned.
Node& append(Value* result, Type inner, std::string_view op, Attributes attributes = {});

/// These put an assign, which nothing fuses with and whose result has Paddle's own layout.
void copy_operand(Node& node, size_t index);
void copy_result(Value* result);
/// Keeps the node from oneDNN, which has no float64.
void compute_in_float64(Node& node);

}  // namespace netgraft::paddle
