#include "formats/tflite/write/float_guards.hpp"

#include "analysis/operands.hpp"
#include "formats/tflite/write/integer_rules.hpp"
#include "formats/tflite/write/mapping.hpp"
#include "ir/edit.hpp"

namespace netgraft::tflite {
namespace {

bool is_made_by(const Value* x, std::string_view ops) {
  return x->producer() != nullptr && is_among(*x->producer(), ops);
}

/// An operand that was rounded may be 0, for which XNNPACK's RSQRT of floats gives NaN.
void divide_by_root(Node& node) {
  if (!is_made_by(node.input(0), "DEQUANTIZE")) return;
  Builder b = Builder::before(node, kLoweringOpset);
  const Type& type = node.output()->type;
  hand_over(node.output(), emit(b, type, "DIV", {b.real(1), emit(b, type, "SQRT", {node.input(0)})}));
}

/// Whether a number in `x` may be 2^15 times `limit`, as far as the nearest operators tell.
bool may_be_far_beyond(const Value* x, float limit, int steps_left = 6) {
  if (is_made_by(x, "DIV EXP LOG MUL POW REDUCE_PROD RSQRT SQUARED_DIFFERENCE")) return true;
  const Node* node = x->producer();
  if (is_made_by(x, "DEQUANTIZE")) {
    const auto scales = noted_scales(node->attributes, input_place(0));
    return scales && std::ranges::max(scales->scales.reals()) > limit / 4;
  }
  if (steps_left == 0 || !is_made_by(x, "ADD MAXIMUM MINIMUM RELU RESHAPE SLICE STRIDED_SLICE SUB TRANSPOSE"))
    return false;
  const bool is_clamped = node->op == "MINIMUM" && constant_scalar(node->input(1)) == limit;
  return !is_clamped && std::ranges::any_of(node->inputs(), [&](const Value* operand) {
    return is_float(operand->dtype()) && may_be_far_beyond(operand, limit, steps_left - 1);
  });
}

/// QUANTIZE goes by way of int32 before it saturates, so a huge number or infinity would come out at the wrong end.
void clamp_before_quantizer(Node& node) {
  Value* x = node.input(0);
  const auto limit =
      static_cast<float>(noted_scales(node.attributes, output_place(0))->scales.reals().at(0) * (1 << 16));
  if (!is_float(x->dtype()) || !may_be_far_beyond(x, limit)) return;
  Builder b = Builder::before(node, kLoweringOpset);
  x = emit(b, x->type, "MAXIMUM", {x, b.real(-limit)});
  node.set_input(0, emit(b, x->type, "MINIMUM", {x, b.real(limit)}));
}

/// Micro's DEQUANTIZE takes the first channel's scale for all.
void store_as_floats(Node& dequantizer) {
  const Value* codes = dequantizer.input(0);
  const auto scales = noted_scales(dequantizer.attributes, input_place(0));
  if (!codes->constant || !scales || scales->is_uniform()) return;
  dequantizer.output()->replace_uses_with(
      dequantizer.graph().add_constant(reals_for(*codes->constant, *scales), codes->name));
}

bool converts_activations(const Node* node) {
  return is_among(*node, "DEQUANTIZE QUANTIZE") && !node->input(0)->constant;
}

}  // namespace

void guard_floats_between_integers(Graph& graph) {
  const std::vector<Node*> nodes = graph.all_nodes();
  // Where only the weights are quantised, their size is the point.
  const bool has_quantized_activations = std::ranges::any_of(nodes, converts_activations);
  for (Node* node : nodes) {
    if (node->op == "DEQUANTIZE" && has_quantized_activations) store_as_floats(*node);
    if (node->op == "RSQRT") divide_by_root(*node);
    if (node->op == "QUANTIZE") clamp_before_quantizer(*node);
  }
}

}  // namespace netgraft::tflite
