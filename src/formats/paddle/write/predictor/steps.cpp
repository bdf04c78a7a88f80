#include "formats/paddle/write/predictor/steps.hpp"

#include "formats/paddle/write/primitives.hpp"

namespace netgraft::paddle {
namespace {

Attributes cast_attributes(DType from, DType to) { return {{"dtype", to}, {"in_dtype", from}}; }

/// The float64 value that `x` was narrowed from, if that only moves float32 numbers about and so lost nothing.
Value* exact_source_of(const Value* x) {
  const Node* cast = made_by(x, {"cast"});
  const bool is_exact = cast != nullptr && cast->attributes.flag("is_exact");
  return is_exact ? cast->input(0) : nullptr;
}

}  // namespace

Node* made_by(const Value* value, std::initializer_list<std::string_view> ops) {
  Node* producer = value != nullptr ? value->producer() : nullptr;
  return producer != nullptr && is_any(*producer, ops) ? producer : nullptr;
}

bool is_arithmetic_node(const Node& node) { return is_any(node, {"add", "divide", "multiply", "subtract"}); }

bool is_convolution(const Node& node) {
  return is_any(node, {"conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "depthwise_conv2d"});
}

bool is_activation(const Node& node) {
  return is_any(node, {"abs", "clip", "gelu", "hardsigmoid", "hardswish", "leaky_relu", "mish", "relu", "relu6",
                       "sigmoid", "sqrt", "swish", "tanh"});
}

bool has_onednn_kernel(const Node& node) {
  return is_convolution(node) || is_activation(node) ||
         is_any(node, {"add",      "batch_norm", "bilinear_interp", "cast",           "concat",     "divide", "elu",
                       "exp",      "expand",     "flatten",         "global_pool",    "layer_norm", "matmul", "max",
                       "mean",     "min",        "multiply",        "nearest_interp", "pool2d",     "prelu",  "reshape",
                       "scale",    "shape",      "slice",           "softmax",        "softplus",   "split",  "squeeze",
                       "subtract", "sum",        "transpose"});
}

bool runs_on_onednn(const Node& node) { return has_onednn_kernel(node) && node.input(0)->dtype() == DType::Float32; }

bool may_be_one_pixel(const Value& image) {
  return !(image.dim(-2) - 2).is_non_negative() && !(image.dim(-1) - 2).is_non_negative();
}

bool is_stored(const Value* value) {
  while (const Node* producer = made_by(value, {"assign", "cast", "unsqueeze"})) value = producer->input(0);
  return value->constant.has_value();
}

bool is_dense_bias(const Node& node) {
  const Node* product = node.op == "add" ? made_by(node.input(0), {"matmul"}) : nullptr;
  if (product == nullptr || !runs_on_onednn(*product) || !product->output()->has_one_use()) return false;
  const Value* x = product->input(0);
  const Value* weights = product->input(1);
  const Value* bias = node.input(1);
  const bool is_transposed = product->attributes.flag("transpose_x") || product->attributes.flag("transpose_y");
  const auto is_parameter = [](const Value* value) { return value->constant && !is_literal(value); };
  return !is_transposed && is_parameter(weights) && is_parameter(bias) && weights->rank() == 2 && x->rank() >= 2 &&
         x->rank() <= 4 && x->dim(-1) == weights->dim(0) && bias->shape() == Shape{weights->dim(1)} &&
         &product->graph() == &node.graph();
}

Value* insert(Graph& graph, Node* position, std::string_view op, Values operands, Type type, Attributes attributes) {
  Node& node = *graph.add_node(op, std::move(operands), 1, position);
  node.domain = kDomain;
  node.attributes = std::move(attributes);
  node.output()->type = std::move(type);
  return node.output();
}

Node& append(Value* result, Type inner, std::string_view op, Attributes attributes) {
  Value* outer = insert(result->graph(), result->producer()->next(), op, {}, result->type, std::move(attributes));
  outer->name = std::exchange(result->name, "");
  result->type = std::move(inner);
  result->replace_uses_with(outer);
  outer->producer()->set_input(0, result);
  return *outer->producer();
}

void copy_operand(Node& node, size_t index) {
  Value* x = node.input(index);
  node.set_input(index, insert(node.graph(), node.is_return() ? nullptr : &node, "assign", {x}, x->type));
}

void copy_result(Value* result) { append(result, result->type, "assign"); }

void compute_in_float64(Node& node) {
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Value* x = node.input(i);
    if (x == nullptr || x->dtype() != DType::Float32) continue;
    Value* wide = exact_source_of(x);
    if (wide == nullptr)
      wide = insert(node, "cast", {x}, {DType::Float64, x->type.shape}, cast_attributes(x->dtype(), DType::Float64));
    node.set_input(i, wide);
  }
  if (node.op == "sum") node.attributes.set({"dtype", DType::Float64});
  Attributes narrowing = cast_attributes(DType::Float64, DType::Float32);
  narrowing.set(
      {"is_exact", is_any(node, {"concat", "expand", "flatten", "reshape", "slice", "split", "squeeze", "transpose"})});
  for (Value* y : node.outputs()) {
    if (y->dtype() == DType::Float32) append(y, {DType::Float64, y->type.shape}, "cast", narrowing);
  }
}

}  // namespace netgraft::paddle
