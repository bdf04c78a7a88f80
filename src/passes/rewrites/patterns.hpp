// Pieces of the patterns that fusions look for.
#pragma once

#include <string_view>

#include "ir/graph.hpp"

namespace netgraft {

/// The producer, if it would die with the value's only user and stands in the same graph. Fusing a node of an outer
/// graph into a loop would run it on every iteration.
inline Node* sole_producer(const Value* value) {
  if (value == nullptr || value->producer() == nullptr || !value->has_one_use()) return nullptr;
  Node* producer = value->producer();
  return producer->is_standard() && &producer->graph() == &value->uses()[0].user->graph() ? producer : nullptr;
}

inline Node* sole_producer(const Value* value, std::string_view op) {
  Node* producer = sole_producer(value);
  return producer != nullptr && producer->op == op ? producer : nullptr;
}

/// The one node that reads its elements, if that stands in the same graph. Readers of type `ignored` don't count.
inline Node* reader_of_elements(const Value* x, std::string_view ignored = "Shape") {
  Node* reader = nullptr;
  for (const Use& use : x->uses()) {
    if (use.user->is("Shape") || use.user->is(ignored)) continue;
    if (reader != nullptr || &use.user->graph() != &x->graph()) return nullptr;
    reader = use.user;
  }
  return reader;
}

/// Whether only the first output is asked for.
inline bool has_one_result(const Node& node) {
  for (size_t i = 1; i < node.output_count(); ++i) {
    if (!node.output(i)->omitted) return false;
  }
  return true;
}

/// Whether a transposition leaves the elements in their order, because it only moves axes of size 1.
inline bool keeps_element_order(const Shape& shape, const Ints& permutation) {
  int64_t last = -1;
  for (const int64_t axis : permutation) {
    if (shape[axis] == 1) continue;
    if (axis < last) return false;
    last = axis;
  }
  return true;
}

}  // namespace netgraft
