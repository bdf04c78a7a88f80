// Reshape, Flatten, Squeeze and Unsqueeze, and other operators whose operand is a shape.
#include <algorithm>

#include "analysis/traits.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/rewrites/reshaping.hpp"

namespace netgraft {
namespace {

bool has_size_at(const Value* x, size_t axis, Dim size) {
  return x->has_rank() && axis < x->shape().size() && x->shape()[axis] == size;
}

/// A target made of numbers, 0 for a size that stays in place, and at most one -1.
std::optional<Ints> constant_target(const Value* x, const Shape& shape, const Shape& nonzero) {
  Ints target;
  bool may_be_empty = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim size = shape[axis];
    if (size.constant() > 0) {
      target.push_back(size.value());
    } else if (has_size_at(x, axis, size)) {
      target.push_back(0);
      may_be_empty = may_be_empty || !(size.differs_from(0) || std::ranges::contains(nonzero, size));
    } else {
      target.push_back(-1);
    }
  }
  // Beside a size of 0, a -1 could be anything.
  return std::ranges::count(target, -1) <= (may_be_empty ? 0 : 1) ? std::optional(target) : std::nullopt;
}

/// The sizes beside a Reshape's -1: it fails if one of them is 0.
Shape sizes_taken_as_nonzero(const Node& node) {
  const auto target = node.is("Reshape") ? elements_of(node.input(1)) : std::nullopt;
  if (!target || !std::ranges::contains(*target, Dim(-1))) return {};
  Shape sizes = node.output()->shape();
  sizes.erase(sizes.begin() + (std::ranges::find(*target, Dim(-1)) - target->begin()));
  return sizes;
}

/// The axes of size 1 that `longer` has and `shorter` lacks, if they differ in nothing else.
std::optional<Ints> extra_unit_axes(const Shape& longer, const Shape& shorter) {
  Ints axes;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

std::optional<int64_t> flattening_axis(const Shape& from, const Shape& to) {
  const std::span sizes(from);
  if (to.size() == 2) {
    for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
      if (product(sizes.first(axis)) == to[0] && product(sizes.subspan(axis)) == to[1]) return axis;
    }
  }
  return std::nullopt;
}

Node* reshaping_producer(const Value* value) {
  Node* producer = value->producer();
  return producer != nullptr && is_reshaping(*producer) ? producer : nullptr;
}

bool drop_idle_reshape(Node& node, Rewriter& r) {
  return same_shape(node.input(0), node.output()) && r.replace(node, node.input(0));
}

bool make_target_constant(Node& node, Rewriter& r) {
  if (node.required_input(1)->constant || !node.output()->has_rank()) return false;
  const Shape& shape = node.output()->shape();
  if (const auto target = constant_target(node.input(0), shape, sizes_taken_as_nonzero(node))) {
    node.attributes.erase("allowzero");
    return r.set_input(node, 1, r.ints(*target));
  }
  Value* result = reshaped(r, node.input(0), shape);
  return result != nullptr && r.replace(node, result);
}

/// Whether the target means the same for `source`, though an entry that is 0 at run time copies a size of its input.
bool target_fits(const Node& reshape, const Value* source) {
  if (reshape.attributes.flag("allowzero")) return true;
  const auto target = elements_of(reshape.input(1));
  if (!target) return false;
  const Value* middle = reshape.input(0);
  for (size_t axis = 0; axis < target->size(); ++axis) {
    const Dim entry = (*target)[axis];
    const bool copies_the_same =
        middle->has_rank() && axis < middle->shape().size() && has_size_at(source, axis, middle->shape()[axis]);
    if (!entry.differs_from(0) && !copies_the_same) return false;
  }
  return true;
}

/// ONNX Runtime's optimiser knows an attention's mask by these two nodes.
bool spreads_padding_mask(const Node& first, const Node& second) {
  const Value* mask = first.input(0);
  return first.is("Unsqueeze") && second.is("Unsqueeze") && mask->is_input() && mask->has_rank() && mask->rank() == 2 &&
         unit_axes(first) == Ints{1} && unit_axes(second) == Ints{2};
}

bool merge_reshapes(Node& node, Rewriter& r) {
  const Node* first = reshaping_producer(node.input(0));
  if (first == nullptr || spreads_padding_mask(*first, node)) return false;
  Value* source = first->input(0);
  if (node.is("Reshape") && target_fits(node, source)) return r.set_input(node, 0, source);
  if (!node.output()->has_rank()) return false;
  Value* result = reshaped(r, source, node.output()->shape(), sizes_taken_as_nonzero(node));
  return result != nullptr && r.replace(node, result);
}

/// This needs no rank, so it works in functions.
bool cancel_unsqueeze(Node& node, Rewriter& r) {
  const Node* first = node.input(0)->produced_by("Unsqueeze");
  if (first == nullptr) return false;
  const auto axes = list_operand(node, "axes", 1);
  return axes && !axes->empty() && axes == list_operand(*first, "axes", 1) && r.replace(node, first->input(0));
}

/// Whether `reshape` gives what `reduction` would with the other setting of keepdims.
bool toggles_keepdims(const Node& reshape, const Node& reduction, const Ints& axes, bool keep) {
  if (reshape.is(keep ? "Unsqueeze" : "Squeeze") && list_operand(reshape, "axes", 1) == axes) return true;
  const Value* x = reduction.input(0);
  if (!x->has_rank()) return false;
  Shape shape;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const bool reduced = std::ranges::contains(axes, axis);
    if (keep || !reduced) shape.push_back(reduced ? 1 : x->dim(axis));
  }
  return reshape.output()->type.shape == shape;
}

bool reshape_by_keepdims(Node& node, Rewriter& r) {
  const Node* reduction = node.input(0)->producer();
  if (reduction == nullptr || !is_reduction(*reduction) || !node.input(0)->has_one_use()) return false;
  Value* x = reduction->input(0);
  const auto axes = x->has_rank() ? reduced_axes(*reduction) : list_operand(*reduction, "axes", 1);
  const bool keep = !reduction->attributes.flag("keepdims", true);
  return axes && !axes->empty() && toggles_keepdims(node, *reduction, *axes, keep) &&
         r.replace(node, r.reduce(reduction->op, x, *axes, keep));
}

/// Frameworks fold the leading axes into one for a dense layer, which MatMul doesn't need.
bool unwrap_matmul(Node& node, Rewriter& r) {
  const Node* matmul = node.input(0)->produced_by("MatMul");
  const Node* first = matmul != nullptr ? reshaping_producer(matmul->input(0)) : nullptr;
  if (first == nullptr || !matmul->output()->has_one_use()) return false;
  Value* x = first->input(0);
  Value* weights = matmul->input(1);
  if (!x->has_rank() || x->rank() == 0 || !weights->has_rank() || weights->rank() != 2) return false;
  Shape shape = x->shape();
  const Dim inner = std::exchange(shape.back(), weights->dim(1));
  if (inner != weights->dim(0) || node.output()->type.shape != shape) return false;
  return r.replace(node, r.op("MatMul", {x, weights}));
}

/// A size that the input has already can be written as 1.
bool make_expansion_constant(Node& node, Rewriter& r) {
  const Value* x = node.input(0);
  if (node.required_input(1)->constant || !x->has_rank() || !node.output()->has_rank()) return false;
  Ints target;
  for (int64_t axis = -node.output()->rank(); axis < 0; ++axis) {
    const Dim size = node.output()->dim(axis);
    if (!size.is_constant() && (-axis > x->rank() || x->dim(axis) != size)) return false;
    target.push_back(size.constant().value_or(1));
  }
  return r.set_input(node, 1, r.ints(target));
}

/// Sizes and scales sample the same points only where each size is a whole multiple of the input's.
bool resize_by_whole_scales(Node& node, Rewriter& r) {
  constexpr int64_t kLargestScale = 1024;
  const Value* x = node.input(0);
  if (node.input(3) == nullptr || node.input(3)->constant || !x->has_rank() || !node.output()->has_rank()) return false;
  if (node.attributes.text("coordinate_transformation_mode", "") == "tf_crop_and_resize" ||
      node.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
    return false;
  }
  Reals scales;
  for (const int64_t axis : node.attributes.ints("axes", axis_range(0, x->rank()))) {
    const Dim size = node.output()->dim(axis);
    Dim scale = floor_div(size, x->dim(axis));
    // A sum, such as the size after a strided layer, doesn't divide symbolically.
    for (int64_t guess = 2; guess <= 32 && !scale.is_constant(); guess *= 2) {
      if (x->dim(axis) * guess == size) scale = guess;
    }
    if (scale.constant() < 1 || scale.value() > kLargestScale || x->dim(axis) * scale != size) return false;
    scales.push_back(static_cast<double>(scale.value()));
  }
  Value* factors = r.constant(Tensor::of_reals(DType::Float32, {std::ssize(scales)}, scales));
  return r.replace(node, r.copy(node, {node.input(0), node.input(1), factors}));
}

constexpr std::string_view kReshaping = "Flatten Reshape Squeeze Unsqueeze";

}  // namespace

Value* reshaped(Builder& b, Value* x, const Shape& shape, const Shape& nonzero) {
  if (x->has_rank()) {
    if (const auto axes = extra_unit_axes(x->shape(), shape)) return b.squeeze(x, *axes);
    if (const auto axes = extra_unit_axes(shape, x->shape())) return b.unsqueeze(x, *axes);
  }
  if (const auto target = constant_target(x, shape, nonzero)) return b.reshape(x, *target);
  // Before opset 9, Flatten takes only floats.
  const auto axis = x->has_rank() && b.opset() >= 9 ? flattening_axis(x->shape(), shape) : std::nullopt;
  return axis ? b.op("Flatten", {x}, {{"axis", *axis}}) : nullptr;
}

Rewrites reshape_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"no-ops", kReshaping, drop_idle_reshape},
      {"merge-reshapes", kReshaping, merge_reshapes},
      {"merge-reshapes", "Squeeze", cancel_unsqueeze},
      {"reshaped-reduction", kReshaping, reshape_by_keepdims},
      {"reshaped-matmul", kReshaping, unwrap_matmul},
      {"constant-targets", "Reshape", make_target_constant},
      {"constant-targets", "Expand", make_expansion_constant},
      {"constant-targets", "Resize", resize_by_whole_scales},
  });
  return kRewrites;
}

}  // namespace netgraft
