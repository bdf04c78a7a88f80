#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "analysis/operands.hpp"
#include "ir/graph.hpp"

namespace netgraft {

/// Emits ONNX nodes. Each is typed as it is made, and folded if it is constant, so what comes back may be a constant,
/// or an operand where there was nothing to do. The named helpers write the form that the builder's opset has.
///
/// Arguments of one call are evaluated in no fixed order, but the items of a braced list from left to right.
class Builder {
 public:
  /// Nodes go before `position`, or at the end if that is null.
  Builder(Graph& graph, int opset, Node* position = nullptr) : graph_(&graph), position_(position), opset_(opset) {}
  /// For nodes that take the place of this one, and so have its origin.
  static Builder before(Node& node, int opset);

  Graph& graph() const { return *graph_; }
  int opset() const { return opset_; }
  /// The same place, speaking another opset.
  Builder at_opset(int opset) const;
  /// A builder for the end of a region, with the same origin.
  Builder inside(Graph& region) const;

  /// Given to every new node.
  std::shared_ptr<const Origin> origin;
  /// Told of every new node that stays.
  std::function<void(Node&)> on_new_node;

  /// Null inputs are omitted ones.
  Value* op(std::string_view op, Values inputs, Attributes attributes = {});
  Values op_n(std::string_view op, Values inputs, size_t output_count, Attributes attributes = {});
  /// In two steps, for a node with regions: add those to the result of begin(), and then pass it to finish().
  Node* begin(std::string_view op, Values inputs, size_t output_count, Attributes attributes = {});
  Values finish(Node& node);

  Value* constant(Tensor tensor);
  /// An int64 vector, and an int64 scalar.
  Value* ints(const Ints& values) { return constant(Tensor::list(values)); }
  Value* integer(int64_t value) { return constant(Tensor::list({value}).reshaped({})); }
  Value* scalar(DType dtype, double value) { return constant(Tensor::scalar(dtype, value)); }
  Value* real(double value) { return scalar(DType::Float32, value); }
  Value* scalar_like(const Value* like, double value) { return scalar(like->dtype(), value); }

  Value* add(Value* a, Value* b) { return op("Add", {a, b}); }
  Value* sub(Value* a, Value* b) { return op("Sub", {a, b}); }
  Value* mul(Value* a, Value* b) { return op("Mul", {a, b}); }
  /// Truncates integers.
  Value* div(Value* a, Value* b) { return op("Div", {a, b}); }
  Value* where(Value* condition, Value* a, Value* b) { return op("Where", {condition, a, b}); }
  Value* cast(Value* x, DType dtype);
  /// Either bound may be null.
  Value* clip(Value* x, Value* low, Value* high);

  Value* transpose(Value* x, const Ints& permutation);
  /// [N, ..., C] to [N, C, ...] and back. The layout pass cancels these.
  Value* channels_first(Value* x);
  Value* channels_last(Value* x);
  /// With ONNX's meaning of 0 and -1.
  Value* reshape(Value* x, const Ints& shape) { return op("Reshape", {x, ints(shape)}); }
  /// Here a 0 is a size of 0, where the opset can say so.
  Value* reshape(Value* x, Value* shape);
  /// No axes means no change.
  Value* squeeze(Value* x, const Ints& axes);
  Value* unsqueeze(Value* x, const Ints& axes);
  Value* concat(Values parts, int64_t axis);
  Values split(Value* x, int64_t axis, const Ints& sizes);
  Values split_evenly(Value* x, int64_t axis, int64_t parts);
  /// The positions must be numbers.
  Value* slice(Value* x, const std::vector<SliceRange>& ranges);
  Value* slice(Value* x, int64_t axis, int64_t start, int64_t end = INT64_MAX) {
    return slice(x, {{axis, start, end}});
  }
  Value* gather(Value* x, Value* indices, int64_t axis = 0) { return op("Gather", {x, indices}, {{"axis", axis}}); }
  /// All the begins, then all the ends. `value` may be null, for zero.
  Value* pad(Value* x, const Ints& pads, std::string_view mode = "constant", Value* value = nullptr);
  /// `op` is ReduceSum or another of that family. No axes means no change.
  Value* reduce(std::string_view op, Value* x, const Ints& axes, bool keep_dims);

  /// int64 vectors: the whole shape, and the sizes of some axes.
  Value* shape_of(Value* x) { return op("Shape", {x}); }
  Value* sizes_of(Value* x, const Ints& axes);
  /// A tensor of `shape` that holds the scalar `value` everywhere.
  Value* fill(Value* shape, Value* value);

 private:
  Value* with_axes(std::string_view op, Value* x, const Ints& axes, int input_since, Attributes attributes = {});

  Graph* graph_;
  Node* position_;
  int opset_;
};

}  // namespace netgraft
