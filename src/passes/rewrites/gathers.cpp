// Indexing with a grid, as in `mask[rows[:, None], columns[None, :]]`, which transformers does in every model.
#include "analysis/traits.hpp"
#include "passes/rewrites/families.hpp"
#include "passes/rewrites/patterns.hpp"

namespace netgraft {
namespace {

/// The indices before they were spread over the grid, or null.
Value* before_spreading(const Value* coordinates, const Shape& grid) {
  const Node* reshape = coordinates->producer();
  if (reshape == nullptr || !is_reshaping(*reshape) || reshape->input(0)->type.shape != grid) return nullptr;
  const Node* expand = reshape->input(0)->produced_by("Expand");
  Value* indices = expand != nullptr ? expand->input(0) : reshape->input(0);
  return indices->has_rank() ? indices : nullptr;
}

/// It needs no tensor of coordinates, and ONNX Runtime's symbolic shape inference can follow it.
bool gather_axis_by_axis(Node& node, Rewriter& r) {
  const Node* stack = sole_producer(node.required_input(1), "Concat");
  if (stack == nullptr || !node.input(1)->has_rank() || node.input(1)->rank() < 2 ||
      node.attributes.integer("batch_dims", 0) != 0)
    return false;
  Shape grid = stack->output()->shape();
  if (grid.back() != std::ssize(stack->inputs()) || !node.input(0)->has_rank()) return false;
  if (normalize_axis(stack->attributes.integer("axis"), std::ssize(grid)) != std::ssize(grid) - 1) return false;
  grid.pop_back();

  // Each coordinate varies along one axis of the grid at most, and they take the axes in order.
  std::vector<std::pair<Value*, Ints>> coordinates;
  Ints unit_axes_of_grid = axis_range(0, std::ssize(grid));
  int64_t last_axis = -1;
  for (const Value* part : stack->inputs()) {
    Value* indices = before_spreading(part, grid);
    if (indices == nullptr) return false;
    Ints units;
    for (int64_t axis = 0; axis < indices->rank(); ++axis) {
      const int64_t place = axis + std::ssize(grid) - indices->rank();
      if (indices->dim(axis) == 1) {
        units.push_back(axis);
      } else if (place <= last_axis || indices->dim(axis) != grid[place] || axis > std::ssize(units)) {
        return false;
      } else {
        std::erase(unit_axes_of_grid, last_axis = place);
      }
    }
    coordinates.emplace_back(indices, units);
  }
  if (std::ranges::any_of(unit_axes_of_grid, [&](int64_t axis) { return grid[axis] != 1; })) return false;

  Value* y = node.input(0);
  int64_t axis = 0;
  for (const auto& [indices, units] : coordinates) {
    y = r.gather(y, r.squeeze(indices, units), axis);
    axis += indices->rank() - std::ssize(units);
  }
  return r.replace(node, r.unsqueeze(y, unit_axes_of_grid));
}

}  // namespace

Rewrites gather_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"gather-by-axes", "GatherND", gather_axis_by_axis},
  });
  return kRewrites;
}

}  // namespace netgraft
