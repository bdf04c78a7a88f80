// Which tensors may turn out to have no elements although the model's inputs have some.
#pragma once

#include <array>
#include <set>
#include <unordered_map>

#include "ir/graph.hpp"

namespace netgraft::paddle {

enum class Empty : uint8_t {
  Never,
  /// As x[1:] is where x has one element.
  ForSmallInputs,
  /// As the boxes are when a detector finds nothing.
  ByData,
};

bool has_elements(const Value* value);
/// Convolutions, products, norms and the like, which take most of a network's time.
bool is_layer(const Node& node);

class Emptiness {
 public:
  explicit Emptiness(const Graph& graph);

  Empty of(const Value* value) const;
  /// The most of its operands and results.
  Empty around(const Node& node) const;
  /// Whether the size is known from a tensor that is never empty.
  bool is_positive(Dim size) const;
  /// For a value that was made since.
  void set(const Value* value, Empty when) { causes_[value] = when; }

 private:
  void visit(const Graph& graph);
  void visit_regions(const Node& node);
  Empty cause_of(const Value* value) const;
  Empty cause_of_results(const Node& node) const;
  void record(const Value* value, Empty cause);

  /// Also of short integer tensors, which may become the sizes of others.
  std::unordered_map<const Value*, Empty> causes_;
  /// The bits of each Dim, which are equal where the Dims are.
  std::set<std::array<uint64_t, 2>> positive_sizes_;
};

}  // namespace netgraft::paddle
