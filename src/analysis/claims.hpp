// What an ONNX file states of its shapes, and no runtime enforces.
#pragma once

#include <string>
#include <unordered_map>

#include "ir/model.hpp"

namespace netgraft {

/// By the tensor's name.
using StatedShapes = std::unordered_map<std::string, Shape>;

/// Infers the model from what is certain. The dimensions stated after an unknown operator become unknown, and are
/// returned. A label on two inputs stands for two dimensions, unless a node makes them meet.
StatedShapes infer_without_claims(Model& model);

/// Takes equal labels for equal dimensions again. Returns whether that changed anything.
bool infer_with_labels(Model& model);

/// For the file that is written: nothing else can tell its readers these shapes.
void restore_stated_shapes(Graph& graph, const StatedShapes& stated);

}  // namespace netgraft
