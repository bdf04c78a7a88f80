#include "analysis/fold.hpp"

#include <algorithm>

#include "analysis/kernels/kernels.hpp"
#include "analysis/operands.hpp"
#include "analysis/runtime_fold.hpp"
#include "analysis/traits.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

bool has_constant_inputs(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) { return input == nullptr || input->constant; });
}

/// Tied weights, such as an embedding that is also the output layer: folding one use would store them twice.
bool copies_shared_weights(const Node& node) {
  constexpr uint64_t kSmallestWeights = 4096;
  const Value* source = node.input(0);
  if (source == nullptr || source->constant->byte_size() < kSmallestWeights) return false;
  const auto shape = node.output()->type.fixed_shape();
  if (!shape || element_count(*shape) < source->constant->count()) return false;
  return std::ranges::any_of(source->uses(), [&](const Use& use) {
    const Node& user = *use.user;
    if (user.is("Shape") || user.is("Size")) return false;
    return user.is_return() || !user.is_standard() || is_quantization(user) || !has_constant_inputs(user);
  });
}

/// Folding an integer division by zero would turn an error at run time into a crash here.
bool divides_by_zero(const Node& node) {
  if (node.op != "Div" && node.op != "Mod") return false;
  const auto divisors = constant_ints(node.input(1));
  return divisors && std::ranges::contains(*divisors, 0);
}

uint64_t size_limit(const Node& node, const FoldPolicy& policy) {
  uint64_t operands = 0;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) operands += input->constant->byte_size();
  }
  return std::min(policy.largest_result, policy.most_growth + std::min(operands, UINT64_MAX - policy.most_growth));
}

uint64_t known_result_size(const Node& node) {
  uint64_t size = 0;
  for (const Value* output : node.outputs()) {
    if (const auto shape = output->type.fixed_shape()) size += byte_size(output->dtype(), *shape);
  }
  return size;
}

Tensors generate(const Node& node) {
  const auto shape = node.output()->type.fixed_shape();
  if (shape && node.op == "ConstantOfShape" && bit_width(node.output()->dtype()) >= 8) {
    return {broadcast_to(fill_value(node), *shape)};
  }
  if (shape && node.op == "Range" && is_integer(node.output()->dtype())) {
    const uint64_t start = node.input(0)->constant->ints().at(0);
    const uint64_t delta = node.input(2)->constant->ints().at(0);
    Ints values(shape->at(0));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int64_t>(start + (i * delta));
    return {Tensor::of_ints(node.output()->dtype(), *shape, values)};
  }
  return {};
}

Tensors evaluate_natively(const Node& node) {
  Tensors data;
  for (size_t i = 0; i < moved_operand_count(node); ++i) data.push_back(*node.required_input(i)->constant);
  if (!data.empty()) return move_data(node, data);
  return is_elementwise(node) ? compute_elementwise(node) : generate(node);
}

/// What tracking found, or an empty tensor, which has only one possible content.
Tensors known_outputs(const Node& node) {
  Tensors results;
  for (const Value* output : node.outputs()) {
    auto content = output->known_content();
    if (!content && output->type.is_tensor() && output->has_rank() && bit_width(output->dtype()) > 0) {
      const auto shape = to_ints(output->shape());
      if (shape && std::ranges::contains(*shape, 0)) content = Tensor::from_bytes(output->dtype(), *shape, {});
    }
    if (!content) return {};
    results.push_back(std::move(*content));
  }
  return results;
}

}  // namespace

Tensors fold(const Node& node, int opset, const FoldPolicy& policy) {
  if (node.output_count() == 0 || !node.is_standard() || !node.regions().empty() || is_quantization(node)) return {};
  const bool constant_inputs = has_constant_inputs(node);
  if (constant_inputs || policy.fold_shapes) {
    if (Tensors known = known_outputs(node); !known.empty() && (node.op == "Constant" || is_deterministic(node)))
      return known;
  }
  if (!constant_inputs || !is_deterministic(node) || divides_by_zero(node) || copies_shared_weights(node)) return {};
  if (!std::ranges::all_of(node.outputs(), [](const Value* output) { return output->type.is_tensor(); })) return {};
  const uint64_t limit = size_limit(node, policy);
  if (known_result_size(node) > limit) return {};

  Tensors results = evaluate_natively(node);
  if (results.empty()) results = evaluate_in_runtime(node, opset);
  uint64_t size = 0;
  for (const Tensor& result : results) size += result.byte_size();
  return size <= limit ? results : Tensors();
}

}  // namespace netgraft
