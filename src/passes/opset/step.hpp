// A step is one change in the definition of one operator, and what it takes to carry a node across it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "builder/builder.hpp"

namespace netgraft::opset {

/// A node that is still to be moved, and the opset whose definition it follows.
struct Pending {
  Node* node;
  int opset;
};

/// A builder that stands just before the node that is crossing a step. It speaks the translators' opset, whatever the
/// step: what it emits is moved to the target in turn.
class Crossing : public Builder {
 public:
  /// The step came with `version`, and the node is headed for `target`, which is older if it crosses downwards.
  Crossing(Node& node, int version, int target, std::vector<Pending>& pending);

  int version() const { return version_; }
  int target() const { return target_; }
  /// For nodes that are known to keep to an older definition, and so need no guards on the way there.
  Builder speaking(int opset) const;
  /// The node's operator once more, as it is defined across the step.
  Values again(Values inputs, Attributes attributes);
  /// Erases the node. An entry may be null or missing if that output is unused.
  void replace(const Values& values);
  void replace(Value* value) { replace(Values{value}); }

 private:
  Node& node_;
  int version_;
  int target_;
  std::vector<Pending>& pending_;
};

/// Edits the node in place, or replaces it, or throws an Error that says why it can't cross.
using Carry = void (*)(Node& node, Crossing& b);

/// For a step after which a node that is valid on both sides means the same. Types are checked at the target.
inline void same(Node& /*node*/, Crossing& /*b*/) {}

struct Step {
  /// The opset that brought the change, or the operator.
  int version;
  /// Separated by spaces.
  std::string_view ops;
  /// Null refuses.
  Carry down;
  Carry up = same;
};

/// The step that brings an operator. Below it, a node of that name is somebody's plugin, which mustn't turn standard.
constexpr Step introduced(int version, std::string_view ops, Carry down = nullptr) {
  return {version, ops, down, nullptr};
}

std::span<const Step> composite_steps();
std::span<const Step> control_steps();
std::span<const Step> einsum_steps();
std::span<const Step> elementwise_steps();
std::span<const Step> indexing_steps();
std::span<const Step> layer_steps();
std::span<const Step> pooling_steps();
std::span<const Step> quantization_steps();
std::span<const Step> reduction_steps();
std::span<const Step> sampling_steps();
std::span<const Step> shaping_steps();

/// Null if the table has no such step.
const Step* find_step(std::string_view op, int version);
/// Whether ONNX's definition of `op` changes, begins or ends at `version`.
bool changes_at(std::string_view op, int version);

/// Computes a node in a wider type that its definition at the target takes. Returns false if that isn't exact.
bool compute_in_wider_type(Node& node, Crossing& b);

}  // namespace netgraft::opset
