// Which parts of a graph may compute in 16 bits. Shared by the files of this folder alone.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "passes/precision.hpp"

namespace netgraft::precision {

struct Format {
  DType dtype;
  double largest;
  double smallest;  ///< Without loss of digits.
  /// What a huge attention mask shrinks to. Three of them and a score add up to less than `largest`.
  float mask;
};

enum class Role : uint8_t {
  Makes,       ///< From no float32 operand: a Cast from another type, ConstantOfShape.
  Moves,       ///< Its results are elements of its operands.
  Carries,     ///< One value into or out of a region.
  Reads,       ///< It has no float32 result: a comparison, ArgMax.
  Computes,    ///< Element-wise work and reductions.
  Normalizes,  ///< Its results depend on small differences between its operands.
  Multiplies,  ///< Sums of products: convolutions, matrix products.
  Other,
};

/// Float32 operands and results that change type together. A node is one step, but If, Loop and Scan have one for each
/// value that they pass on.
struct PlannedNode {
  Node* node;
  Role role;
  std::vector<Use> operands;
  Values results;
  /// It stays in float32.
  bool wide = false;
  /// It is wide for the size of its activations alone, so its weights may be stored in 16 bits all the same.
  bool rounds_weights = false;

  Value* operand(size_t index) const { return operands[index].user->input(operands[index].index); }
};

class Plan {
 public:
  /// At first only the steps that ONNX doesn't allow in the format are wide.
  Plan(Graph& graph, int opset, const Format& chosen);

  /// Null for inputs and constants.
  PlannedNode* maker(const Value* value) const;
  /// Null where the use must stay float32, or takes any type.
  PlannedNode* reader(const Use& use) const;
  /// Sequences can't be cast, so this spreads to all steps that share one. Returns whether anything changed.
  bool widen(PlannedNode& step);

  Format format;
  /// In dependency order, apart from what a loop hands to its next iteration.
  std::deque<PlannedNode> steps;
  /// The operators that are wide only because of the opset.
  std::vector<const Node*> lacking;

 private:
  void add_graph(Graph& graph);
  void add_node(Node& node);
  void add_branches(Node& node);
  void add_iteration(Node& node);
  void add_port(Node& node, Role role, std::vector<Use> operands, Values results);
  PlannedNode& add(PlannedNode step);
  bool is_allowed(const PlannedNode& step, int opset) const;

  int opset_;
  std::unordered_map<const Value*, PlannedNode*> makers_;
  std::map<std::pair<const Node*, size_t>, PlannedNode*> readers_;
};

/// Whether the user does the same whichever float type it is given.
bool takes_any_float(const Use& use);
/// Whether the constant is large enough that its type matters to the size of the file.
bool is_weighty(const Value& value);

/// The huge constants that serve only to hide scores from a Softmax.
struct Masks {
  /// Gives them their old values back, and forgets them.
  void restore();

  /// The Mul nodes that apply them.
  std::unordered_set<const Node*> products;
  /// The values and the steps on their way to the Softmax.
  std::unordered_set<const Value*> carriers;
  std::unordered_set<const PlannedNode*> readers;
  /// What they were, as operands and as the values of ConstantOfShape nodes.
  std::vector<std::pair<Use, Value*>> operands;
  std::vector<std::pair<Node*, Tensor>> fills;
};

/// Shrinks the masks of every Softmax that may have 16 bits.
Masks shrink_masks(Plan& plan);
/// Turns `(Q K) * c` into `(Q * c) K` where c shrinks, since the product may overflow where the scores don't.
void scale_before_products(Graph& graph, const std::function<bool(const Node&)>& may_change);
/// Widens the steps that 16 bits could spoil, and then those that would gain nothing but casts.
void widen_hazards(Plan& plan, const Peaks& measured);

}  // namespace netgraft::precision
