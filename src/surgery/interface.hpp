// Edits to a graph's inputs and outputs. They need no knowledge of operators, so they serve every source format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "frontend/edits.hpp"
#include "ir/graph.hpp"

namespace netgraft {

/// `name:[1,3,H,W]:float32`, in Polygraphy's syntax; each field may be left out. Throws UsageError.
TensorSpec parse_tensor_spec(std::string_view text);
/// The same, but a bare name is an error.
TensorSpec parse_shape_spec(std::string_view text);
/// A number, a name, or -1 or ? for an unknown. Throws UsageError.
Dim parse_dim(std::string_view text);
/// A number, true or false, text, or a [nested, list].
Tensor parse_literal(std::string_view text, const Type& type);

Strings names_of(const Values& values);
/// Those that the caller must feed.
Values required_inputs(const Graph& graph);

/// The values of one graph by name, without those in its regions. Outputs count under their interface names too.
class TensorNames {
 public:
  explicit TensorNames(const Graph& graph);
  /// TensorFlow's ":0" may be left off. Throws, suggesting the nearest names, if there is no such tensor.
  Value* find(std::string_view name) const;

 private:
  std::unordered_map<std::string, Value*> values_;
};

/// Makes exactly these tensors the outputs, in this order.
void choose_outputs(Graph& graph, const Strings& names);
/// Makes these tensors the first inputs, with the types that they have, and drops what is no longer needed.
void choose_inputs(Graph& graph, const Strings& names);
/// Replaces an input or any other tensor with a constant.
void pin_tensor(Graph& graph, std::string_view name, std::string_view literal);

void set_input_shapes(Graph& graph, const std::vector<TensorSpec>& specs);
/// Sets axis 0 of every input that has a batch axis.
void set_batch_size(Graph& graph, Dim size);

/// Renames inputs and outputs, all at once, so that two may swap.
void rename_interface(Graph& graph, const std::vector<std::pair<std::string, std::string>>& renames);

}  // namespace netgraft
