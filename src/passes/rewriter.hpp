// Local rewrites, and the driver that runs them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "analysis/fold.hpp"
#include "builder/builder.hpp"

namespace netgraft {

class RewriteDriver;
class Sensitivity;

/// A builder that stands just before the node being rewritten, at the graph's own opset. What a rewrite leaves unused
/// is erased by the driver. These methods return true, so that a rewrite can end in `return r.replace(node, y);`.
class Rewriter : public Builder {
 public:
  using Builder::Builder;

  /// Whether the graph's opset has the operator.
  bool has(std::string_view op) const;
  /// Whether no later node would tell if the result were a few roundings off. Every inexact rewrite must ask.
  bool may_move(const Value* result) const;
  const Sensitivity& sensitivity() const;
  /// Gives the uses of the node's outputs to `values`, and their names too where those are new. An entry may be null
  /// if that output is unused.
  bool replace(Node& node, const Values& values);
  bool replace(Node& node, Value* value) { return replace(node, Values{value}); }
  /// For an edit in place that leaves the node's results as they were.
  bool set_input(Node& node, size_t index, Value* value);
  /// The same operator with the same attributes and origin, on other operands. For a node without regions.
  Values copy(const Node& node, Values inputs);
  /// Moves the nodes of one of its regions before the node, whose outputs the region's results replace.
  bool inline_region(Node& node, Graph& region);
  /// Has the driver look at the producer of a value that may have lost its last use.
  void loosen(const Value* value);

 private:
  friend class RewriteDriver;

  RewriteDriver* driver_ = nullptr;
  /// The record of one attempt: the nodes that were made, and those that may have lost their last use.
  std::vector<Node*> made_;
  std::vector<Node*> loosened_;
};

/// Guards first, then edits. It returns whether it changed the graph, and must make it simpler in some way that no
/// other rewrite undoes.
struct Rewrite {
  /// As --skip-passes takes it. Several entries may share one.
  std::string_view name;
  /// The standard operators that it is tried on, separated by spaces. Empty for all.
  std::string_view roots;
  bool (*apply)(Node& node, Rewriter& r);
};

struct RewriteSettings {
  std::vector<Rewrite> rewrites;
  bool fold_constants = true;
  FoldPolicy folding;
  /// For a function, whether the last bits of its results matter to a caller.
  bool has_sensitive_outputs = false;
};

void warn_of_unsettled_graph();

/// Infers, folds, rewrites and drops dead code until nothing changes, in regions too. Returns whether anything did.
bool apply_rewrites(Graph& graph, int opset, const RewriteSettings& settings);

}  // namespace netgraft
