// Scaled dot-product attention, in the one spelling that all translators share. passes/transformer makes a fused node
// of it where the opset or the target has one.
#pragma once

#include <functional>
#include <optional>

#include "builder/builder.hpp"

namespace netgraft {

/// The tensors are [..., tokens, size].
struct AttentionInputs {
  Value* queries;
  Value* keys;
  Value* values;
  /// By default 1 over the root of the size.
  std::optional<double> scale;
  /// Whether several heads in a row, on the axis before the tokens, may share their keys and values.
  bool is_grouped = false;
};

struct Attended {
  Value* result;
  Value* weights;
};

/// A condition for the rows of `bias` that are all -inf. It keeps the last axis.
Value* hidden_rows(Builder& b, Value* bias);

/// `weigh` masks the scores and takes their Softmax, since frameworks differ on a row in which all is hidden.
Attended attend(Builder& b, const AttentionInputs& inputs, const std::function<Value*(Value* scores)>& weigh);

}  // namespace netgraft
