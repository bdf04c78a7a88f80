#include "builder/attention.hpp"

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"

namespace netgraft {
namespace {

Value* scaled_queries(Builder& b, Value* queries, std::optional<double> scale) {
  if (scale) return times(b, queries, *scale);
  const DType wide = queries->dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  Value* root = b.op("Sqrt", {b.cast(size_of(b, queries, -1), wide)});
  return b.mul(queries, b.cast(b.op("Reciprocal", {root}), queries->dtype()));
}

}  // namespace

// With a sum, since ONNX Runtime's symbolic shape inference can't follow ReduceMax from opset 18 on.
Value* hidden_rows(Builder& b, Value* bias) {
  Value* is_hidden = compare(b, "Equal", bias, -HUGE_VAL);
  if (bias->rank() == 0) return is_hidden;
  Value* shown = b.reduce("ReduceSum", b.where(is_hidden, b.real(0), b.real(1)), {-1}, true);
  return compare(b, "Equal", shown, 0);
}

Attended attend(Builder& b, const AttentionInputs& inputs, const std::function<Value*(Value* scores)>& weigh) {
  Value* queries = inputs.queries;
  const auto for_each_head = [&](Value* x) {
    if (!inputs.is_grouped || x->dim(-3) == queries->dim(-3) || x->dim(-3) == 1) return x;
    return repeat_each(b, x, b.div(b.sizes_of(queries, {-3}), b.sizes_of(x, {-3})), -3);
  };
  // Scaling first keeps the products within 16 bits.
  Value* scaled = scaled_queries(b, queries, inputs.scale);
  Value* weights = weigh(b.op("MatMul", {scaled, swapped(b, for_each_head(inputs.keys), -1, -2)}));
  return {.result = b.op("MatMul", {weights, for_each_head(inputs.values)}), .weights = weights};
}

}  // namespace netgraft
