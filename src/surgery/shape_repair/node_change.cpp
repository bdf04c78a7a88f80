#include "surgery/shape_repair/node_change.hpp"

#include "analysis/operands.hpp"
#include "surgery/shape_repair/common.hpp"

namespace netgraft::shape_repair {
namespace {

/// A file may spell a number as arithmetic on constants.
std::optional<Tensor> content_or_number(const Value& value, int opset) {
  const auto shape = value.type.fixed_shape();
  return shape && product(value.shape()) == 1 ? evaluate_constant(value, opset) : value.known_content();
}

}  // namespace

std::vector<ValueSnapshot> snapshots_of(const Values& values, int opset) {
  std::vector<ValueSnapshot> snapshots;
  for (const Value* value : values) {
    ValueSnapshot& snapshot = snapshots.emplace_back();
    if (value == nullptr || !value->type.is_tensor()) continue;
    snapshot = {
        .shape = value->type.shape, .elements = elements_of(value), .content = content_or_number(*value, opset)};
  }
  return snapshots;
}

Snapshot snapshot_of(const Node& node, int opset) {
  Snapshot snapshot{.inputs = snapshots_of(node.inputs(), opset), .attributes = node.attributes};
  for (const Value* output : node.outputs()) snapshot.outputs.push_back({.shape = output->type.shape});
  return snapshot;
}

const Shape* old_shape_of(const Value* value, const ValueSnapshot& old) {
  if (value == nullptr || !value->has_rank() || !old.shape) return nullptr;
  return std::ssize(*old.shape) == value->rank() ? &*old.shape : nullptr;
}

Ints changed_axes_of(const Value* value, const ValueSnapshot& old) {
  const Shape* shape = old_shape_of(value, old);
  if (shape == nullptr) return {};
  Ints axes = axis_range(0, value->rank());
  std::erase_if(axes,
                [&](int64_t axis) { return !(*shape)[axis].is_constant() || (*shape)[axis] == value->dim(axis); });
  return axes;
}

bool is_same_constant(const Value* value, const ValueSnapshot& old, int opset) {
  // Larger ones are weights, which aren't worth reading.
  constexpr int64_t kMostCompared = 1 << 20;
  if (value == nullptr || !old.content) return false;
  const auto content = content_or_number(*value, opset);
  if (!content || content->shape() != old.content->shape()) return false;
  return content->count() > kMostCompared || *content == *old.content;
}

const ValueSnapshot& NodeChange::old_input(size_t input) const {
  static const ValueSnapshot nothing;
  return input < old.inputs.size() ? old.inputs[input] : nothing;
}

const Shape* NodeChange::old_result() const {
  return !old.outputs.empty() && old.outputs[0].shape ? &*old.outputs[0].shape : nullptr;
}

std::optional<int64_t> NodeChange::changed_from(size_t input, int64_t axis) const {
  const Shape* shape = old_shape(input);
  if (shape == nullptr || shape->empty()) return std::nullopt;
  const Dim size = (*shape)[normalize_axis(axis, std::ssize(*shape))];
  return size != node.input(input)->dim(axis) ? size.constant() : std::nullopt;
}

bool NodeChange::is_baked(size_t input, int64_t entry) const {
  const auto now = elements_of(node.input(input));
  const auto& before = old_input(input).elements;
  if (!now || !before || now->size() != before->size() || entry >= std::ssize(*now)) return false;
  return (*now)[entry].is_constant() && (*now)[entry] == (*before)[entry];
}

}  // namespace netgraft::shape_repair
