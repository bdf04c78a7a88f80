#include "analysis/rounding.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/operands.hpp"
#include "analysis/runtime_operators.hpp"
#include "analysis/traits.hpp"

namespace netgraft {
namespace {

int digits_of(DType dtype) {
  if (dtype == DType::BFloat16) return 8;
  if (dtype == DType::Float16) return 11;
  return dtype == DType::Float64 ? 53 : 24;
}

bool is_unknown(const Node& node) { return !node.domain.empty() && !is_runtime_operator(node); }

bool may_be_float(const Value* value) { return is_float(value->dtype()) || value->dtype() == DType::Undefined; }

/// Whether the least change of the operand can change the node's result by a whole step.
bool is_step(const Node& node, size_t operand) {
  if (is_unknown(node) || traits_of(node).has(Trait::Jumps)) return true;
  if (operand > 0 && traits_of(node).has(Trait::Samples)) return true;
  for (size_t i = 0; i < node.output_count(); ++i) {
    if (node.output(i)->is_used() && !may_be_float(node.output(i)))
      return node.regions().empty() && !traits_of(node).has(Trait::IgnoresRounding);
  }
  return false;
}

bool is_pole(const Node& node, size_t operand) {
  if (node.op == "Div") return operand == 1;
  if (node.op == "Pow") return operand == 0 && !(constant_scalar(node.input(1)) >= 1);
  return traits_of(node).has(Trait::Steep);
}

/// After a sum or an exponential, a rounding error of one operand is no longer large beside the result.
bool hides_pole(const Node& node) {
  if (is_reduction(node)) return node.op != "ReduceMax" && node.op != "ReduceMin";
  return (traits_of(node).has_any({Trait::Product, Trait::Averages, Trait::Exponential}) || node.op == "Einsum");
}

bool is_trained_layer(const Node& node) {
  if (node.op == "MatMulNBits") return true;
  return traits_of(node).has_any({Trait::Product, Trait::Recurrent}) && node.input(1) != nullptr &&
         looks_trained(*node.input(1));
}

bool is_short(double number) {
  constexpr int kShortFraction = 6;
  if (!std::isfinite(number) || (number == std::trunc(number) && std::abs(number) < 0x1p24)) return true;
  const double digits = std::ldexp(number, kShortFraction - 1 - std::ilogb(number));
  return digits == std::trunc(digits);
}

bool has_long_fraction(const Tensor& weights) {
  // Nobody writes more by hand, and reading them would take time.
  const int64_t most_read = weights.is_deferred() ? 1 << 14 : 1 << 20;
  if (weights.count() > most_read) return true;
  const Bytes content = weights.bytes();
  const int64_t width = bit_width(weights.dtype()) / 8;
  for (int64_t i = 0, count = weights.count(); i < count; ++i) {
    double number = 0;
    decode(weights.dtype(), content.data() + (i * width), std::span(&number, 1));
    if (!is_short(number)) return true;
  }
  return false;
}

}  // namespace

Sensitivity::Sensitivity(const Graph& graph, bool has_sensitive_outputs) {
  if (has_sensitive_outputs) {
    for (const Value* output : graph.outputs()) mark(output, kStep | kPole);
  }
  for (const Node* node : graph.all_nodes()) {
    if (is_unknown(*node)) mark_operands(*node, kStep | kPole);
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const Value* operand = node->input(i);
      if (operand == nullptr || operand->constant || !may_be_float(operand)) continue;
      if (is_step(*node, i)) mark(operand, kStep);
      if (is_pole(*node, i)) mark(operand, kPole);
    }
  }
  spread_marks();
}

void Sensitivity::inherit(const Value* replacement, const Value* old) {
  mark(replacement, marks_of(old));
  spread_marks();
}

Sensitivity::Marks Sensitivity::marks_of(const Value* value) const {
  const auto found = values_.find(value);
  return found != values_.end() ? found->second : 0;
}

void Sensitivity::mark(const Value* value, Marks marks) {
  if (value == nullptr || value->constant || !may_be_float(value) || (marks & ~marks_of(value)) == 0) return;
  values_[value] |= marks;
  waiting_.push_back(value);
}

void Sensitivity::mark_operands(const Node& node, Marks marks) {
  Marks& known = nodes_[&node];
  if ((marks & ~known) == 0) return;
  known |= marks;
  for (const Value* operand : node.inputs()) mark(operand, marks);
  for (const Region& region : node.regions()) {
    for (const Value* result : region.graph->outputs()) mark(result, marks);
  }
}

void Sensitivity::spread_marks() {
  while (!waiting_.empty()) {
    const Value* value = waiting_.back();
    waiting_.pop_back();
    // A loop's state comes from the loop's operands and from the body's results, as the loop's results do.
    const Node* source = value->is_input() ? value->graph().parent() : value->producer();
    if (source == nullptr || is_trained_layer(*source)) continue;
    mark_operands(*source, hides_pole(*source) ? marks_of(value) & kStep : marks_of(value));
  }
}

bool looks_trained(const Value& weights) {
  constexpr int kMostSteps = 4;
  const Value* source = &weights;
  for (int steps = 0; steps < kMostSteps && !source->constant && source->producer() != nullptr; ++steps) {
    const Node& node = *source->producer();
    if (node.is("DequantizeLinear")) return true;
    if (!node.is("Cast") && !node.is("Transpose") && !is_reshaping(node)) return false;
    source = node.required_input(0);
  }
  const std::optional<Tensor>& content = source->constant ? source->constant : source->default_value;
  // Stripped weights have no content to go by.
  if (!content) return source->producer() == nullptr && !source->is_input();
  return is_float(content->dtype()) && has_long_fraction(*content);
}

bool drowns(double term, double other, DType dtype) {
  return term != 0 && std::abs(term) < std::ldexp(std::abs(other), -digits_of(dtype) / 2);
}

bool adds_safely(double left, double right, DType dtype) {
  const bool cancels = std::abs(left + right) < std::max(std::abs(left), std::abs(right)) / 4;
  return !cancels && !drowns(left, right, dtype) && !drowns(right, left, dtype);
}

bool offsets_merge(double first, double second, DType dtype) {
  if (first == 0 || second == 0) return true;
  const double sum = first + second;
  if (!is_moderate_factor(sum, dtype) || !(std::abs(second) <= 0.75 * std::abs(sum))) return false;
  // Where the result is near 0, x is near -sum. If both offsets are on the grid of such an x, nothing is rounded there.
  const double grid = std::ldexp(1, std::ilogb(sum) + 2 - digits_of(dtype));
  return std::fmod(first, grid) == 0 && std::fmod(second, grid) == 0;
}

bool is_large_offset(double offset, DType dtype) { return !(std::abs(offset) <= (bit_width(dtype) == 16 ? 16 : 256)); }

bool is_moderate_factor(double factor, DType dtype) {
  const double largest = dtype == DType::Float16 ? 0x1p8 : 0x1p20;
  return std::abs(factor) >= 1 / largest && std::abs(factor) <= largest;
}

bool is_power_of_two(double factor) {
  int exponent = 0;
  return std::frexp(std::abs(factor), &exponent) == 0.5;
}

double smallest_precise(DType dtype) {
  if (dtype == DType::Float16) return 0x1p-16;
  return dtype == DType::Float64 ? 0x1p-1024 : 0x1p-128;
}

}  // namespace netgraft
