#include "formats/torch/read/ops/families.hpp"

#include "analysis/traits.hpp"

namespace netgraft::torch {
namespace {

/// Then only its batch can be empty, since PyTorch refuses a convolution without a result.
bool follows_convolution(const Value* x) {
  const Node* node = x->producer();
  while (node != nullptr && (node->is("Squeeze") || (is_elementwise(*node) && node->inputs().size() == 1)))
    node = node->input(0)->producer();
  return node != nullptr && node->is("Conv");
}

}  // namespace

Value* expanded_like(Builder& b, Value* x, Value* like) {
  return x->has_rank() && x->type.shape == like->type.shape ? x : b.op("Expand", {x, b.shape_of(like)});
}

Value* mean_along(Builder& b, Value* x, const Ints& axes, bool keep_dims) {
  Value* mean = b.reduce("ReduceMean", x, axes, keep_dims);
  // Of nothing, runtimes give 0. A batch, a sequence or a selection may be empty, but the layers of images need pixels.
  const auto may_be_empty = [&](int64_t axis) {
    const Dim size = x->dim(axis);
    if (axis > 0 && follows_convolution(x)) return false;
    return !size.differs_from(0) && (axis < 2 || x->rank() < 4 || !size.is_named() || size == 0);
  };
  if (std::ranges::none_of(axes, may_be_empty)) return mean;
  Value* nan = b.scalar_like(x, std::numeric_limits<double>::quiet_NaN());
  return b.where(compare(b, "Equal", count_along(b, x, axes), 0), nan, mean);
}

Value* linear(Builder& b, Value* x, Value* weight, Value* bias) {
  const bool is_plain = x->has_rank() && x->rank() == 2 && weight->rank() == 2 && is_float(x->dtype());
  if (is_plain && (bias == nullptr || bias->rank() <= 2)) return b.op("Gemm", {x, weight, bias}, {{"transB", 1}});
  Value* y = widened_op(b, "MatMul", {x, swapped(b, weight, 0, -1)});
  return bias != nullptr ? widened_op(b, "Add", {y, bias}) : y;
}

Value* layer_norm(Builder& b, Value* x, int64_t axis, Value* weight, Value* bias, double epsilon) {
  weight = weight != nullptr ? b.cast(weight, x->dtype())
                             : b.fill(b.sizes_of(x, axis_range(axis, x->rank())), b.scalar_like(x, 1));
  return b.op("LayerNormalization", {x, weight, bias != nullptr ? b.cast(bias, x->dtype()) : nullptr},
              {{"axis", axis - x->rank()}, {"epsilon", epsilon}});
}

Value* safe_softmax(Builder& b, Value* x, int64_t axis) {
  Value* is_masked = compare(b, "Equal", b.reduce("ReduceMax", x, {axis}, true), -kInfinity);
  return b.op("Where", {is_masked, b.scalar_like(x, 0), b.op("Softmax", {x}, {{"axis", axis}})});
}

Value* random_like(Builder& b, Value* x) { return b.op("RandomUniformLike", {x}, {{"dtype", DType::Float32}}); }

}  // namespace netgraft::torch
