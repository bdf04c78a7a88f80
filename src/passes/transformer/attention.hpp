// Finds an attention by what the graph computes: a Softmax between two matrix products, with any scales, biases and
// masks on the way.
#pragma once

#include <expected>

#include "ir/graph.hpp"

namespace netgraft {

/// One thing that happens to the scores.
struct ScoreStep {
  enum class Kind : uint8_t { Scale, Add, Hide };

  Kind kind;
  /// The scores after the step.
  const Value* scores;
  /// What is added, or the condition.
  Value* operand = nullptr;
  /// The factor, or what a hidden score becomes.
  double number = 0;
  /// The condition's value for a hidden score.
  bool hides_if = false;
};

/// Its tensors have three axes, or four with the heads as the second.
struct SpelledAttention {
  /// Queries times keys or, if `is_swapped`, keys times queries.
  Node* product = nullptr;
  bool is_swapped = false;
  std::vector<ScoreStep> steps;
  Node* softmax = nullptr;
  /// Weights times values.
  Node* mixture = nullptr;
  /// A condition for rows whose weights are set to 0. It may be null.
  Value* zeroed_rows = nullptr;
  /// Whether that happens to the rows in which all is hidden.
  bool zeroes_hidden_rows = false;
};

/// Whether the node is a Softmax whose result soon meets a matrix product.
bool may_be_attention(const Node& node);
/// The error says why it is no attention that a fused operator computes.
std::expected<SpelledAttention, std::string> attention_around(Node& softmax, int opset);

}  // namespace netgraft
