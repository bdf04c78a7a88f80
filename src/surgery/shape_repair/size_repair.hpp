// One walk over a model at its new sizes, in which each node is compared with what it was at the old ones.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "surgery/shape_repair.hpp"
#include "surgery/shape_repair/common.hpp"
#include "surgery/shape_repair/doubts.hpp"
#include "surgery/shape_repair/node_change.hpp"

namespace netgraft::shape_repair {

/// One of the sizes that a Reshape has merged into an axis.
struct Factor {
  Dim old;
  Dim now;
  bool operator==(const Factor&) const = default;
};
using Factors = std::vector<Factor>;
/// By axis, outermost factor first.
using MergedAxes = std::map<int64_t, Factors>;

class SizeRepair {
 public:
  /// `is_translation` says that the nodes come from translators, and not from an ONNX file.
  SizeRepair(const Resizing& resizing, const std::vector<Type>& old_inputs, const std::vector<Type>& new_inputs,
             bool is_translation);

  /// These two go on either side of the node's inference.
  void repair(const NodeChange& change);
  void note_results(const NodeChange& change);
  /// For a whole operator of the source, whose translator may have used a number without leaving it in any node.
  void check_operator(const Node& source, const Snapshot& old, const Values& operands, const Values& results);
  void check_outputs(const Graph& graph, const std::vector<ValueSnapshot>& old, int opset);

  std::vector<Doubt> doubts;
  size_t repairs = 0;
  /// How often the model computes with a size that it reads when it runs, or returns one.
  size_t sizes_as_numbers = 0;
  /// The names of --keep-constants that were met.
  std::set<std::string> kept_names;

  // What follows serves the rules.

  bool is_translation() const { return is_translation_; }
  bool is_specialised() const { return resizing_.is_specialised; }
  /// Whether the node's constants are the source's own, since it stems from an operator with one of these words in its
  /// name. What other translators make fits the sizes that they were given.
  bool stems_from(const Node& node, std::initializer_list<std::string_view> words) const;
  /// Whether a position or length along an axis of size `old` may have been worked out from that size.
  bool may_derive_from(int64_t number, int64_t old) const;
  void doubt(const Node& node, Doubt doubt);
  bool is_kept(const Node& node);

  /// The old sizes of all axes that have changed so far, and their products.
  const std::set<int64_t>& changed_sizes() const { return changed_sizes_; }
  /// Those of the inputs and of what is reduced, with which a mean or a grid would be normalised.
  const std::set<int64_t>& counts() const { return counts_; }
  /// The new shapes of values whose old sizes along `axes` were those of `shape` and aren't any more, latest first.
  std::vector<Shape> successors(const Shape& shape, const Ints& axes) const;
  Factors factors_of(const Value* value, const Shape& old, int64_t axis) const;

 private:
  void check_stated_result(const Node& source, const Snapshot& old, const Values& operands, const Value& result);
  void check_window_count(const Node& source, const Shape& old, const Shape& now);
  void check_upsampling(const Node& node, const Shape& old);
  void remember(const Shape& old, const Shape& now);
  /// Of each run of `axes` that has changed.
  void remember_counts(const Shape& old, const Shape& now, const Ints& axes);
  MergedAxes inherited_axes(const NodeChange& change, const Value& output, const Shape& old) const;

  const Resizing& resizing_;
  bool is_translation_;
  /// Old and new shapes, each pair once, the latest last.
  std::vector<std::pair<Shape, Shape>> history_;
  std::set<int64_t> changed_sizes_;
  std::set<int64_t> counts_;
  std::unordered_map<const Value*, MergedAxes> merged_;
  /// Of the Reshape that is being inferred.
  MergedAxes regrouped_;
};

/// A size as a vector of one element, read from a value that `user` can see.
Value* size_value(Builder& b, const Node& user, Dim size);

/// The rules. repair_reshape() returns the axes of the result into which changed sizes are merged.
MergedAxes repair_reshape(SizeRepair& repair, const NodeChange& change);
void repair_resize(SizeRepair& repair, const NodeChange& change);
void repair_restated_sizes(SizeRepair& repair, const NodeChange& change);
void repair_partners(SizeRepair& repair, const NodeChange& change);
void check_fixed_sizes(SizeRepair& repair, const NodeChange& change);
void check_arithmetic(SizeRepair& repair, const NodeChange& change);

}  // namespace netgraft::shape_repair
