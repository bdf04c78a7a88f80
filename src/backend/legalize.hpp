// The one walk that turns nodes which a target lacks into ones that it has.
#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"

namespace netgraft {

struct Refusal {
  /// "node 'a' (Unique)" or "input 'x'"
  std::string place;
  std::string reason;
  /// Whether legalising has removed it.
  bool is_rewritten = false;
  /// Set if the target has no form of this operator at all.
  std::string missing_operator;
};
using Refusals = std::vector<Refusal>;

/// The operators that a target has, and its ways to spell others.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual bool accepts(const Node& node) const = 0;
  /// Emits nodes before this one, and gives them its uses or edits it in place. What it emits is legalised in turn, and
  /// what stands before the node hasn't been yet. False has the node decomposed, as for an opset that lacks it. It
  /// throws an Error to refuse the node.
  virtual bool rewrite(Node& node) const = 0;
};

/// Takes an inferred graph at kLoweringOpset, and goes from its last node to its first, so that a rewrite can take
/// producers in. Returns the nodes that are left in the way.
Refusals legalize(Graph& graph, const Dialect& dialect);

/// Throws if there are any, naming them all. Missing operators give UnsupportedOperators.
void require_none(const Refusals& refusals, std::string_view target);

}  // namespace netgraft
