#include "formats/paddle/write/open_ranks.hpp"

#include "formats/paddle/write/mapping.hpp"
#include "ir/model.hpp"

namespace netgraft::paddle {
namespace {

Value* operand(const Value* x, std::string_view op, size_t index) {
  return x != nullptr && x->produced_by(op) != nullptr ? x->producer()->input(index) : nullptr;
}

/// The axes of its operand that `y` loses where they are 1. Paddle's reader spells that as a Reshape to the sizes that
/// differ from a list.
std::optional<Ints> droppable_axes(const Value* y) {
  const Value* x = y->producer() != nullptr ? y->producer()->input(0) : nullptr;
  if (x == nullptr || !x->has_rank() || x->dtype() != DType::Float32) return std::nullopt;
  if (y->produced_by("Squeeze") != nullptr && y->producer()->input(1) == nullptr) return all_axes(x);
  const Value* target = operand(y, "Reshape", 1);
  const Value* sizes = operand(target, "Compress", 0);
  const Value* is_dropped = operand(operand(target, "Compress", 1), "Not", 0);
  if (operand(sizes, "Shape", 0) != x || !sizes->producer()->attributes.empty() ||
      operand(is_dropped, "Equal", 0) != sizes)
    return std::nullopt;
  auto list = constant_ints(operand(is_dropped, "Equal", 1));
  if (list && list->size() == 1) list = Ints(x->rank(), list->front());
  if (!list || std::ssize(*list) != x->rank()) return std::nullopt;
  Ints axes;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if ((*list)[axis] == 1) axes.push_back(axis);
    if ((*list)[axis] >= 0 && (*list)[axis] != 1) return std::nullopt;
  }
  return axes;
}

}  // namespace

void map_squeezed_outputs(Graph& graph) {
  Builder b(graph, kLoweringOpset);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value* y = graph.outputs()[i];
    const auto axes = y->has_rank() ? std::nullopt : droppable_axes(y);
    if (!axes || axes->empty()) continue;
    Value* x = y->producer()->input(0);
    // Paddle declares that an open size will be 1.
    Shape shape;
    for (int64_t axis = 0; axis < x->rank(); ++axis) {
      if (!std::ranges::contains(*axes, axis) || x->dim(axis).constant().value_or(1) != 1)
        shape.push_back(x->dim(axis));
    }
    graph.set_output(i, emit(b, {{x->dtype(), shape}}, "squeeze", {x}, {{"axes", *axes}})[0]);
  }
}

}  // namespace netgraft::paddle
