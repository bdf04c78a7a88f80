// The IR. A graph owns its inputs, constants and nodes; a node owns its outputs and regions; all else borrows.
//
// Invariants: nodes stand in dependency order; a value is used only after its definition, in its own graph or in a
// region nested below it; use lists mirror operands exactly, and only the methods here touch either.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <algorithm>
#include "ir/attributes.hpp"
#include "ir/rare_string.hpp"
#include "ir/type.hpp"

namespace netgraft {

class Graph;
class Node;
class Value;
using Values = std::vector<Value*>;

struct Use {
  Node* user;
  size_t index;
};

/// The node of the source model that a node was made from.
struct Origin {
  std::string name;
  std::string op;
  /// If not, `name` is that of its first result.
  bool is_named = true;
};

class Value {
 public:
  /// A wish: the writer makes names unique, and the interface's names come first.
  std::string name;
  Type type;
  /// The content, if it is known. Set on a graph's constants and on the outputs of Constant nodes.
  std::optional<Tensor> constant;
  /// The content of a small integer or bool tensor, in terms of symbols.
  std::optional<std::vector<Dim>> elements;
  /// For a graph input, what it holds unless the caller feeds it. Not a constant.
  std::optional<Tensor> default_value;
  /// Fields of an ONNX file that netgraft doesn't interpret (doc strings, metadata), serialised, to be written back.
  RareString extras;
  RareString initializer_extras;
  /// An optional output that the node does not produce.
  bool omitted = false;

  /// Null for inputs and constants.
  Node* producer() const { return producer_; }
  /// The producer, if it is the standard ONNX operator `op`.
  Node* produced_by(std::string_view op) const;
  size_t index() const { return index_; }
  Graph& graph() const;
  bool is_input() const { return is_input_; }

  /// In no particular order. Being a graph's output, or being read inside a region, is a use.
  std::span<const Use> uses() const { return uses_; }
  bool is_used() const { return !uses_.empty(); }
  bool has_one_use() const { return uses_.size() == 1; }
  bool is_graph_output() const;
  void replace_uses_with(Value* replacement);

  /// `constant`, or else `elements` if they are all numbers.
  std::optional<Tensor> known_content() const;

  DType dtype() const { return type.dtype; }
  bool has_rank() const { return type.shape.has_value(); }
  /// These throw, with advice for the user, if the rank is unknown.
  const Shape& shape() const;
  int64_t rank() const { return std::ssize(shape()); }
  Dim dim(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

  static void* operator new(size_t size);
  static void operator delete(void* memory);

 private:
  friend class Graph;
  friend class Node;

  bool is_input_ = false;
  uint32_t index_ = 0;
  Node* producer_ = nullptr;
  Graph* graph_ = nullptr;  ///< Only where there is no producer.
  std::vector<Use> uses_;
};

/// A graph inside a node. It may read any value that the node could.
struct Region {
  std::string name;
  std::unique_ptr<Graph> graph;
};

class Node {
 public:
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();
  static void* operator new(size_t size);
  static void operator delete(void* memory);

  std::string op;
  /// Empty for standard ONNX. Before lowering, the framework: "tf".
  std::string domain;
  std::string name;
  Attributes attributes;
  std::shared_ptr<const Origin> origin;
  RareString overload;
  RareString extras;  ///< See Value::extras.

  /// Whether this is the standard ONNX operator `wanted`, with attributes that can be read.
  bool is(std::string_view wanted) const { return op == wanted && is_standard(); }
  bool is_standard() const { return domain.empty() && !attributes.has_references(); }
  std::string qualified_op() const { return domain.empty() ? op : domain + "." + op; }
  /// For messages, in the source's terms: "node 'conv1' (tf.Conv2D)".
  std::string describe() const;
  /// For the nodes that replace it.
  std::shared_ptr<const Origin> as_origin() const;

  /// An omitted optional input is null.
  const Values& inputs() const { return inputs_; }
  /// Null if omitted or past the end.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  /// Throws if omitted.
  Value* required_input(size_t index) const;
  /// Grows the list if need be.
  void set_input(size_t index, Value* value);
  void set_inputs(Values values);

  size_t output_count() const { return outputs_.size(); }
  Value* output(size_t index = 0) const { return outputs_.at(index); }
  const Values& outputs() const { return outputs_; }
  Value* add_output();
  /// The output must be unused.
  void erase_output(size_t index);
  bool is_used() const { return std::ranges::any_of(outputs_, &Value::is_used); }

  std::span<const Region> regions() const { return regions_; }
  /// Throws if there is none of that name.
  Graph& region(std::string_view region_name) const;
  Graph& add_region(std::string region_name);
  /// The values from outside that its regions read.
  Values captures() const;

  Graph& graph() const { return *graph_; }
  /// Null at the ends.
  Node* next() const { return next_->is_return_ ? nullptr : next_; }
  Node* previous() const { return previous_->is_return_ ? nullptr : previous_; }
  /// An erased node stays readable until Graph::free_erased(), so that worklists can skip it.
  bool is_erased() const { return erased_; }
  /// Whether this is the pseudo-node through which a graph uses its outputs.
  bool is_return() const { return is_return_; }

 private:
  friend class Graph;
  void drop_uses();

  Graph* graph_ = nullptr;
  Node* previous_ = this;
  Node* next_ = this;
  bool erased_ = false;
  bool is_return_ = false;
  Values inputs_;
  std::vector<size_t> use_slots_;  ///< Where each operand stands in its value's use list.
  Values outputs_;                 ///< Owned.
  std::vector<Region> regions_;
};

inline Node* Value::produced_by(std::string_view op) const {
  return producer_ != nullptr && producer_->is(op) ? producer_ : nullptr;
}

inline Graph& Value::graph() const { return producer_ != nullptr ? producer_->graph() : *graph_; }

/// The part of the interface that outlives whichever value fills it.
struct GraphOutput {
  std::string name;
  /// What the file states. If unknown, the value's own type is written.
  Type declared;
  std::string extras;
};

class Graph {
 public:
  explicit Graph(Node* parent = nullptr);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  std::string name;
  std::string extras;  ///< See Value::extras.

  /// The node that this is a region of.
  Node* parent() const { return parent_; }
  /// Whether `other` is this graph or nested in it.
  bool encloses(const Graph& other) const;

  const Values& inputs() const { return inputs_; }
  Value* add_input(std::string input_name, Type type);
  /// Keeps `kept` in that order. The other inputs must be unused.
  void retain_inputs(const Values& kept);

  const Values& outputs() const { return return_.inputs(); }
  GraphOutput& output_info(size_t index) { return output_infos_.at(index); }
  const GraphOutput& output_info(size_t index) const { return output_infos_.at(index); }
  void add_output(Value* value, GraphOutput info = {});
  void set_output(size_t index, Value* value) { return_.set_input(index, value); }
  void erase_output(size_t index);
  void clear_outputs();

  /// Values that no node produces: initializers and, with no `constant`, sparse initializers.
  Values constants() const;
  Value* add_constant(Tensor tensor, std::string constant_name = "");
  Value* add_opaque_constant(std::string constant_name, Type type);
  /// Invalidates pointers to them.
  void erase_unused_constants();

  /// Inserts before `position`, or at the end if that is null.
  Node* add_node(std::string_view op, Values inputs, size_t output_count = 1, Node* position = nullptr);
  /// Moves a node here, from this graph or another.
  void move_node(Node& node, Node* position);
  /// Moves all nodes and constants of `other` here.
  void absorb(Graph& other, Node* position);
  /// The node's outputs must be unused.
  void erase(Node& node);
  /// Invalidates pointers to erased nodes, here and in all regions.
  void free_erased();

  Node* first() const { return return_.next(); }
  Node* last() const { return return_.previous(); }
  size_t node_count() const { return node_count_; }
  /// A copy of the list, so the graph may be edited while it is walked.
  std::vector<Node*> nodes() const;
  /// With the nodes of all regions, each before the node that holds it.
  std::vector<Node*> all_nodes() const;
  /// This graph and every region below it, outer ones first.
  std::vector<Graph*> all_graphs();

 private:
  friend class Node;
  void link(Node& node, Node* position);
  void unlink(Node& node);
  void collect_nodes(std::vector<Node*>& found) const;

  Node* parent_;
  Node return_;  ///< Uses the outputs, and closes the ring of nodes.
  size_t node_count_ = 0;
  size_t region_count_ = 0;  ///< Of its own nodes.
  Values inputs_;
  std::vector<GraphOutput> output_infos_;
  std::vector<std::unique_ptr<Value>> input_storage_;
  std::vector<std::unique_ptr<Value>> constants_;
  std::vector<std::unique_ptr<Node>> erased_;
};

}  // namespace netgraft
