// Edits to the initializers of an ONNX model's main graph. New content is deferred, so it streams into the file.
#pragma once

#include <cstddef>
#include <optional>

#include "ir/model.hpp"

namespace netgraft {

/// With the inputs that have one, and those without content here: sparse, stripped, or not opened.
Values initializers_of(const Graph& graph);
inline const std::optional<Tensor>& content_of(const Value& initializer) {
  return initializer.is_input() ? initializer.default_value : initializer.constant;
}
Type stored_type(const Value& initializer);

// Each of these returns how many initializers it changed.

/// Takes the weights out, and leaves TensorRT's marks.
size_t strip_weights(Model& model, const Strings& excluded);
/// Fills stripped weights with seeded standard-normal stand-ins, 2:4 sparse where the originals were.
size_t invent_weights(Model& model);
/// Fills stripped weights from the initializers of the same names in `donor`.
size_t restore_weights(Model& model, const Model& donor);

}  // namespace netgraft
