#include "builder/builder.hpp"

#include <algorithm>

#include "analysis/fold.hpp"
#include "analysis/infer.hpp"
#include "builder/watcher.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

/// Operators took negative axes only from opset 11 on.
int64_t portable_axis(int64_t axis, const Value* x, int64_t added_axes = 0) {
  return x->has_rank() ? normalize_axis(axis, x->rank() + added_axes) : axis;
}

double constant_bound(const Value* value, std::string_view what) {
  const auto number = constant_scalar(value);
  require(number.has_value(), "{} must be a constant before opset 11", what);
  return *number;
}

}  // namespace

Builder Builder::before(Node& node, int opset) {
  Builder b(node.graph(), opset, &node);
  b.origin = node.origin;
  return b;
}

Builder Builder::at_opset(int opset) const {
  Builder other = *this;
  other.opset_ = opset;
  return other;
}

Builder Builder::inside(Graph& region) const {
  Builder other = *this;
  other.graph_ = &region;
  other.position_ = nullptr;
  return other;
}

Node* Builder::begin(std::string_view op, Values inputs, size_t output_count, Attributes attributes) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  Node* node = graph_->add_node(op, std::move(inputs), output_count, position_);
  node->attributes = std::move(attributes);
  node->origin = origin;
  return node;
}

Values Builder::finish(Node& node) {
  LoweringWatcher* watcher = lowering_watcher();
  if (watcher != nullptr) watcher->before_inference(node);
  infer_node(node, opset_);
  if (watcher != nullptr) watcher->after_inference(node);
  std::vector<Tensor> folded = fold(node, opset_);
  if (folded.empty()) {
    if (on_new_node) on_new_node(node);
    return node.outputs();
  }
  Values constants;
  for (Tensor& tensor : folded) {
    constants.push_back(constant(std::move(tensor)));
    // Weights stay recognisable after they are transposed or scaled.
    if (node.input(0) != nullptr && node.input(0)->constant) constants.back()->name = node.input(0)->name;
  }
  graph_->erase(node);
  return constants;
}

Values Builder::op_n(std::string_view op, Values inputs, size_t output_count, Attributes attributes) {
  return finish(*begin(op, std::move(inputs), output_count, std::move(attributes)));
}

Value* Builder::op(std::string_view op, Values inputs, Attributes attributes) {
  return op_n(op, std::move(inputs), 1, std::move(attributes))[0];
}

Value* Builder::constant(Tensor tensor) { return graph_->add_constant(std::move(tensor)); }

Value* Builder::cast(Value* x, DType dtype) { return x->dtype() == dtype ? x : op("Cast", {x}, {{"to", dtype}}); }

Value* Builder::clip(Value* x, Value* low, Value* high) {
  if (opset_ >= 11) return op("Clip", {x, low, high});
  Attributes bounds;
  if (low != nullptr) bounds.set({"min", constant_bound(low, "a bound of Clip")});
  if (high != nullptr) bounds.set({"max", constant_bound(high, "a bound of Clip")});
  return op("Clip", {x}, bounds);
}

Value* Builder::transpose(Value* x, const Ints& permutation) {
  return permutation == axis_range(0, std::ssize(permutation)) ? x : op("Transpose", {x}, {{"perm", permutation}});
}

Value* Builder::channels_first(Value* x) {
  Ints permutation = axis_range(0, x->rank());
  if (x->rank() > 2) std::rotate(permutation.begin() + 1, permutation.end() - 1, permutation.end());
  return transpose(x, permutation);
}

Value* Builder::channels_last(Value* x) {
  Ints permutation = axis_range(0, x->rank());
  if (x->rank() > 2) std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return transpose(x, permutation);
}

Value* Builder::reshape(Value* x, Value* shape) {
  const auto sizes = constant_ints(shape);
  const bool may_hold_zero = !sizes || std::ranges::contains(*sizes, 0);
  return op("Reshape", {x, cast(shape, DType::Int64)},
            may_hold_zero && opset_ >= 14 ? Attributes{{"allowzero", 1}} : Attributes());
}

Value* Builder::with_axes(std::string_view op, Value* x, const Ints& axes, int input_since, Attributes attributes) {
  if (axes.empty()) return x;
  Ints portable = axes;
  for (int64_t& axis : portable) axis = portable_axis(axis, x, op == "Unsqueeze" ? std::ssize(axes) : 0);
  std::ranges::sort(portable);
  if (opset_ >= input_since) return this->op(op, {x, ints(portable)}, std::move(attributes));
  attributes.set({"axes", portable});
  return this->op(op, {x}, std::move(attributes));
}

Value* Builder::squeeze(Value* x, const Ints& axes) { return with_axes("Squeeze", x, axes, 13); }
Value* Builder::unsqueeze(Value* x, const Ints& axes) { return with_axes("Unsqueeze", x, axes, 13); }

Value* Builder::reduce(std::string_view op, Value* x, const Ints& axes, bool keep_dims) {
  return with_axes(op, x, axes, op == "ReduceSum" ? 13 : 18, {{"keepdims", keep_dims}});
}

Value* Builder::concat(Values parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  if (parts.size() == 1) return parts[0];
  axis = portable_axis(axis, parts[0]);
  return op("Concat", std::move(parts), {{"axis", axis}});
}

Values Builder::split(Value* x, int64_t axis, const Ints& sizes) {
  if (sizes.size() == 1) return {x};
  if (opset_ >= 13) return op_n("Split", {x, ints(sizes)}, sizes.size(), {{"axis", portable_axis(axis, x)}});
  return op_n("Split", {x}, sizes.size(), {{"axis", portable_axis(axis, x)}, {"split", sizes}});
}

Values Builder::split_evenly(Value* x, int64_t axis, int64_t parts) {
  constexpr int64_t kMostParts = 1 << 20;
  require(parts > 0 && parts <= kMostParts, "it can't be split into {} parts", parts);
  if (parts == 1) return {x};
  Attributes attributes{{"axis", portable_axis(axis, x)}};
  if (opset_ >= 18) attributes.set({"num_outputs", parts});
  return op_n("Split", {x}, parts, attributes);
}

Value* Builder::slice(Value* x, const std::vector<SliceRange>& ranges) {
  if (ranges.empty()) return x;
  Ints starts;
  Ints ends;
  Ints axes;
  Ints steps;
  for (const SliceRange& range : ranges) {
    starts.push_back(range.start.value());
    ends.push_back(range.end.value());
    axes.push_back(portable_axis(range.axis, x));
    steps.push_back(range.step);
  }
  const bool stepped = steps != Ints(steps.size(), 1);
  if (opset_ >= 10) return op("Slice", {x, ints(starts), ints(ends), ints(axes), stepped ? ints(steps) : nullptr});
  require(!stepped, "Slice has no steps before opset 10");
  return op("Slice", {x}, {{"starts", starts}, {"ends", ends}, {"axes", axes}});
}

Value* Builder::pad(Value* x, const Ints& pads, std::string_view mode, Value* value) {
  if (pads == Ints(pads.size(), 0)) return x;
  Attributes attributes;
  if (mode != "constant") attributes.set({"mode", std::string(mode)});
  if (opset_ >= 11) return op("Pad", {x, ints(pads), value}, attributes);
  attributes.set({"pads", pads});
  if (value != nullptr) attributes.set({"value", constant_bound(value, "the value of Pad")});
  return op("Pad", {x}, attributes);
}

Value* Builder::sizes_of(Value* x, const Ints& axes) {
  if (!x->has_rank()) return gather(shape_of(x), ints(axes));
  const Ints normalized = normalize_axes(axes, x->rank());
  if (const auto sizes = to_ints(permuted(x->shape(), normalized))) return ints(*sizes);
  return gather(shape_of(x), ints(normalized));
}

Value* Builder::fill(Value* shape, Value* value) {
  shape = cast(shape, DType::Int64);
  if (!value->constant || !is_arithmetic(value->dtype())) return op("Expand", {value, shape});
  return op("ConstantOfShape", {shape}, {{"value", value->constant->reshaped({1})}});
}

}  // namespace netgraft
