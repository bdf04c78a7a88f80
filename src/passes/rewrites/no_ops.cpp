// Operators that, with these operands, hand their input on; and outputs that nothing reads.
#include <algorithm>

#include "passes/rewrites/families.hpp"
#include "passes/rewrites/reshaping.hpp"

namespace netgraft {
namespace {

bool pass_on(Node& node, Rewriter& r) {
  Values results(node.output_count());
  for (size_t i = 1; i < results.size(); ++i) {
    if (node.output(i)->is_used()) return false;
  }
  results.at(0) = node.input(0);
  return r.replace(node, results);
}

bool all_are(const std::optional<Ints>& numbers, int64_t wanted) {
  return numbers && *numbers == Ints(numbers->size(), wanted);
}

bool drop_dropout(Node& node, Rewriter& r) {
  const bool inference = node.input(2) == nullptr || constant_scalar(node.input(2)) == 0;
  return (inference || constant_scalar(node.input(1)) == 0) && pass_on(node, r);
}

bool drop_with_one_operand(Node& node, Rewriter& r) { return node.inputs().size() == 1 && pass_on(node, r); }

bool drop_with_one_result(Node& node, Rewriter& r) { return node.output_count() == 1 && pass_on(node, r); }

bool drop_pad(Node& node, Rewriter& r) { return all_are(list_operand(node, "pads", 1), 0) && pass_on(node, r); }

bool drop_tile(Node& node, Rewriter& r) { return all_are(constant_ints(node.input(1)), 1) && pass_on(node, r); }

/// An Expand that repeats nothing at most adds axes.
bool drop_expand(Node& node, Rewriter& r) {
  Value* x = node.input(0);
  if (!x->has_rank() || !node.output()->has_rank() || node.output()->rank() < x->rank()) return false;
  const int64_t added = node.output()->rank() - x->rank();
  Shape shape = x->shape();
  shape.insert(shape.begin(), added, 1);
  return shape == node.output()->shape() && r.replace(node, r.unsqueeze(x, axis_range(0, added)));
}

bool drop_gather(Node& node, Rewriter& r) {
  const Value* indices = node.input(1);
  if (!same_shape(node.input(0), node.output()) || !indices->constant || indices->rank() != 1) return false;
  return indices->constant->ints() == axis_range(0, indices->constant->count()) && pass_on(node, r);
}

/// A scale of 1.1 can leave the shape as it is and still move the samples.
bool drop_resize(Node& node, Rewriter& r) {
  const std::string mode = node.attributes.text("coordinate_transformation_mode", "");
  if (!same_shape(node.input(0), node.output()) || mode.starts_with("tf_")) return false;
  if (node.input(3) != nullptr) {
    return node.attributes.text("keep_aspect_ratio_policy", "stretch") == "stretch" && pass_on(node, r);
  }
  const Value* scales = node.input(node.inputs().size() == 2 ? 1 : 2);
  return scales != nullptr && scales->constant && scales->constant->uniform_value() == 1 && pass_on(node, r);
}

bool drop_pool(Node& node, Rewriter& r) {
  const auto window = window_of(node);
  return window && all_are(window->kernel, 1) && all_are(window->strides, 1) && all_are(window->pads, 0) &&
         pass_on(node, r);
}

bool drop_reduction(Node& node, Rewriter& r) {
  Value* x = node.input(0);
  const auto axes = reduced_axes(node);
  if (!axes || !std::ranges::all_of(*axes, [&](int64_t axis) { return x->dim(axis) == 1; })) return false;
  return r.replace(node, node.attributes.flag("keepdims", true) ? x : r.squeeze(x, *axes));
}

bool drop_repeat(Node& node, Rewriter& r) { return node.input(0)->produced_by(node.op) != nullptr && pass_on(node, r); }

bool cancel_pair(Node& node, Rewriter& r) {
  const Node* first = node.input(0)->produced_by(node.op);
  return first != nullptr && r.replace(node, first->input(0));
}

/// For operators whose later outputs are optional, and change nothing by being there.
bool drop_unused_outputs(Node& node, Rewriter&) {
  const size_t count = node.output_count();
  while (node.output_count() > 1 && !node.output(node.output_count() - 1)->is_used()) {
    node.erase_output(node.output_count() - 1);
  }
  return node.output_count() != count;
}

}  // namespace

Rewrites no_op_rewrites() {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"no-ops", "Dropout", drop_dropout},
      {"no-ops", "Concat Max Mean Min Sum", drop_with_one_operand},
      {"no-ops", "Split", drop_with_one_result},
      {"no-ops", "Pad", drop_pad},
      {"no-ops", "Tile", drop_tile},
      {"no-ops", "Expand", drop_expand},
      {"no-ops", "Gather", drop_gather},
      {"no-ops", "Resize Upsample", drop_resize},
      {"no-ops", "AveragePool MaxPool", drop_pool},
      {"no-ops", "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", drop_reduction},
      {"no-ops", "Abs Ceil Floor Relu Round Sign", drop_repeat},
      {"no-ops", "BitwiseNot Neg Not", cancel_pair},
      {"unused-outputs", "Dropout GRU LayerNormalization LSTM MaxPool RNN Unique", drop_unused_outputs},
  });
  return kRewrites;
}

}  // namespace netgraft
