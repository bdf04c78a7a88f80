// Changes the input sizes of a model whose constants were written for the old ones.
#pragma once

#include <optional>
#include <vector>

#include "ir/model.hpp"

namespace netgraft {

std::vector<Type> input_types(const Graph& graph);
/// Changes nothing else.
void set_input_types(Graph& graph, const std::vector<Type>& types);

struct BatchChange {
  int64_t old_size;
  Dim size;
  /// The wanted types with just this change undone.
  std::vector<Type> types_with_old_size;
};
/// Whether a fixed first axis differs between two lists of input types.
std::optional<BatchChange> find_batch_change(const std::vector<Type>& stated, const std::vector<Type>& wanted);

/// Gives the inputs of an inferred ONNX model the types `wanted`, repairs the constants that hold an old size, and
/// infers it again. With a new batch size, each sample gets the results that the old model gave it.
/// If that can't be shown, it throws an Error that names the node. Unless `axis_0_is_batch`, a first axis that was
/// larger than 1 may then still be resized like any other, with a warning.
void change_input_types(Model& model, const std::vector<Type>& wanted, bool axis_0_is_batch);

}  // namespace netgraft
