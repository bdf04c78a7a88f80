#include "formats/onnx/write/runtime_types.hpp"

#include "analysis/traits.hpp"
#include "builder/builder.hpp"
#include "builder/formulas.hpp"
#include "formats/onnx/write/missing_kernels.hpp"
#include "ir/edit.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

/// Whether a wider type gives the same result once that is cast back. Integers wrap around in that cast as they would
/// have in their own type.
bool works_in_any_width(const Node& node, DType dtype) {
  if (is_quantization(node) || node.attributes.has("dtype") || node.op.contains("Cast")) return false;
  if (is_float(dtype)) return true;
  if (node.op == "BitShift" || node.op == "Pow") return false;
  return is_elementwise(node) || has_any_trait(node, {Trait::Copies, Trait::Merges, Trait::Selects}) ||
         node.op == "ReduceMax" || node.op == "ReduceMin" || node.op.starts_with("ArgM");
}

/// Returns whether the runtime has a kernel for the node in the type `wide`, and if so replaces it.
bool try_type(Node& node, DType narrow, DType wide, int opset) {
  if (narrow == wide || !casts_losslessly(narrow, wide) || is_float(narrow) != is_float(wide)) return false;
  if (!accepts(node.op, opset, node.op == "Where" ? 1 : 0, wide)) return false;
  Builder b = Builder::before(node, opset);
  Values inputs = node.inputs();
  for (size_t i = node.op == "Where" ? 1 : 0; i < inputs.size(); ++i) {
    if (inputs[i] != nullptr && inputs[i]->dtype() == narrow) inputs[i] = b.cast(inputs[i], wide);
  }
  Node& twin = *b.begin(node.op, inputs, node.output_count(), node.attributes);
  twin.name = node.name;
  for (const Value* y : node.outputs()) twin.output(y->index())->omitted = y->omitted;
  const Values results = b.finish(twin);
  if (!twin.is_erased() && lacks_cpu_kernel(twin, opset)) return false;
  for (Value* y : node.outputs()) {
    if (y->is_used()) hand_over(y, b.cast(results[y->index()], y->dtype()));
  }
  return true;
}

bool rewrite(Node& node, DType dtype, int opset) {
  Builder b = Builder::before(node, opset);
  if (Value* result =
          kernel_type(node) == DType::Float64 && (node).input(0) != nullptr ? by_formula(b, node) : nullptr) {
    hand_over(node.output(), result);
    return true;
  }
  const auto helps = [&](DType wide) { return try_type(node, dtype, wide, opset); };
  return works_in_any_width(node, dtype) &&
         std::ranges::any_of(std::array{DType::Float32, DType::Int32, DType::Int64}, helps);
}

}  // namespace

Refusals widen_for_kernels(Model& model) {
  Refusals refusals;
  for (Node* node : nodes_without_cpu_kernel(model)) {
    const DType dtype = kernel_type(*node);
    refusals.push_back({.place = node->describe(),
                        .reason = fmt::format("there is no CPU kernel for {}", dtype),
                        .is_rewritten = rewrite(*node, dtype, model.opset())});
  }
  erase_dead_code(*model.graph);
  return refusals;
}

}  // namespace netgraft
