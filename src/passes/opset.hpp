// Moves a model between opsets, keeping its meaning.
#pragma once

#include "ir/model.hpp"

namespace netgraft {

inline constexpr int kDefaultOpset = 18;

/// Moves an inferred model to exactly `opset`, up or down, decomposing what that lacks. Otherwise it throws an Error
/// that lists every node in the way and holds the word "opset".
void move_to_opset(Model& model, int opset);
/// Moves it to the lowest opset from `lowest` on that can express it.
void move_to_lowest_opset(Model& model, int lowest);
/// Replaces a node at kLoweringOpset with others at that opset, the way it is spelled where its operator is missing.
/// Resize and GridSample become lookups. Throws if there is no such way.
void decompose(Node& node);

/// Rewrites a node at kLoweringOpset so that it does without what its operator gained from `opset` on.
void spell_as_before(Node& node, int opset);

/// Whether the output is an outer value or an input of the model, so that writing it takes an Identity.
bool is_passed_on(const Graph& graph, size_t output);
/// Before opset 14, Identity takes no sequence, so a graph that only passes one on must copy it another way.
/// The simplifier would undo that, so this comes after it.
void copy_passed_sequences(Model& model);

}  // namespace netgraft
