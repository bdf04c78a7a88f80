// Operators that work along axes: reductions, running sums, sorting and softmax.
#include <algorithm>
#include <array>

#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

Value* reversed(Builder& b, Value* x, int64_t axis) { return b.slice(x, {{axis, -1, INT64_MIN, -1}}); }

void reduced_axes_to_attribute(Node& node, Crossing& b) {
  const Ints axes = node.input(1) != nullptr ? constant_list(node, 1, "axes") : Ints();
  if (axes.empty() && node.attributes.flag("noop_with_empty_axes")) {
    // Not always the identity: ReduceL1 still takes magnitudes.
    b.replace(b.again({b.unsqueeze(node.required_input(0), {0})}, {{"axes", Ints{0}}, {"keepdims", 0}}));
    return;
  }
  node.attributes.erase("noop_with_empty_axes");
  if (!axes.empty()) node.attributes.set({"axes", axes});
  keep_inputs(node, 1);
}

void reduced_axes_to_input(Node& node, Crossing& b) {
  const Ints axes = node.attributes.ints("axes", {});
  if (!axes.empty()) node.set_input(1, b.ints(axes));
  node.attributes.erase("axes");
}

/// By a comparison, because a cast would turn the maximum of nothing into true.
void reduce_bools(Node& node, Crossing& b) {
  if (node.required_input(0)->dtype() != DType::Bool) return;
  Value* extreme = b.again({b.cast(node.input(0), DType::Int32), node.input(1)}, node.attributes)[0];
  b.replace(b.op("Greater", {extreme, b.scalar(DType::Int32, 0)}));
}

void arg_extreme_from_front(Node& node, Crossing& b) {
  const bool last = node.attributes.flag("select_last_index");
  node.attributes.erase("select_last_index");
  if (!last) return;
  Value* x = node.required_input(0);
  const int64_t axis = node.attributes.integer("axis", 0);
  Value* from_end = b.again({reversed(b, x, axis)}, node.attributes)[0];
  b.replace(b.sub(b.sub(size_of(b, x, axis), b.integer(1)), from_end));
}

/// Reverses the order of numbers, and is its own inverse. Negating the least integer would overflow.
Value* mirrored(Builder& b, Value* x) {
  if (is_float(known_dtype(x))) return b.op("Neg", {x});
  return b.sub(b.constant(Tensor::of_ints(x->dtype(), {}, Ints{-1})), x);
}

void top_k_of_largest(Node& node, Crossing& b) {
  const bool largest = node.attributes.flag("largest", true);
  node.attributes.erase("largest");
  node.attributes.erase("sorted");
  if (node.attributes.integer("axis", -1) != -1) count_axis_from_front(node, b);
  if (largest) return;
  const Values results = b.again({mirrored(b, node.required_input(0)), node.input(1)}, node.attributes);
  b.replace({mirrored(b, results.at(0)), results.at(1)});
}

void top_k_count_to_attribute(Node& node, Crossing& /*b*/) {
  const Ints count = constant_list(node, 1, "K");
  require(count.size() == 1, "its K must be one number");
  require(count[0] > 0, "its K must be positive");
  node.attributes.set({"k", count[0]});
  keep_inputs(node, 1);
}

void top_k_count_to_input(Node& node, Crossing& b) {
  node.set_input(1, b.ints({node.attributes.integer("k")}));
  node.attributes.erase("k");
}

/// A product with a triangle of ones would spread a NaN backwards, and take quadratic memory.
void cum_sum_by_scan(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  const Ints axes = constant_list(node, 1, "axis");
  require(axes.size() == 1, "its axis must be one number");
  const int64_t axis = normalize_axis(axes[0], x->rank());
  Ints others = axis_range(0, x->rank());
  others.erase(others.begin() + axis);
  Value* zeros = others.empty() ? number(b, x, 0) : b.fill(b.sizes_of(x, others), number(b, x, 0));
  const Ints direction{node.attributes.flag("reverse") ? 1 : 0};
  Node& scan = *b.begin("Scan", {zeros, x}, 2,
                        {{"num_scan_inputs", 1},
                         {"scan_input_axes", Ints{axis}},
                         {"scan_output_axes", Ints{axis}},
                         {"scan_input_directions", direction},
                         {"scan_output_directions", direction}});
  Graph& body = scan.add_region("body");
  const Type slice{x->dtype(), permuted(x->shape(), others)};
  Value* before = body.add_input("sum", slice);
  Value* after = b.inside(body).add(before, body.add_input("term", slice));
  body.add_output(after);
  body.add_output(b.inside(body).op("Identity", {node.attributes.flag("exclusive") ? before : after}));
  b.replace(b.finish(scan)[1]);
}

/// Before opset 13 the softmax family ran over all axes from `axis` on, and since then over that one alone.
bool ends_at(const Value* x, int64_t axis) {
  if (axis == -1) return true;
  if (!x->has_rank()) return false;
  const Shape& shape = x->shape();
  return std::all_of(shape.begin() + normalize_axis(axis, x->rank()) + 1, shape.end(),
                     [](Dim size) { return size == 1; });
}

void softmax_over_last_axis(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  const int64_t axis = node.attributes.integer("axis", -1);
  node.attributes.set({"axis", axis});
  if (ends_at(x, axis)) return;
  Ints swap = axis_range(0, x->rank());
  std::swap(swap[normalize_axis(axis, x->rank())], swap.back());
  b.replace(b.transpose(b.again({b.transpose(x, swap)}, {{"axis", x->rank() - 1}})[0], swap));
}

void softmax_over_flattened_axes(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  const int64_t axis = node.attributes.integer("axis", 1);
  node.attributes.set({"axis", axis});
  if (ends_at(x, axis)) return;
  Value* flat = b.again({b.op("Flatten", {x}, {{"axis", axis}})}, {{"axis", 1}})[0];
  b.replace(b.reshape(flat, b.shape_of(x)));
}

}  // namespace

std::span<const Step> reduction_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      {10, "TopK", top_k_count_to_attribute, top_k_count_to_input},
      {11, "ArgMax ArgMin Hardmax LogSoftmax Softmax", count_axis_from_front},
      introduced(11, "CumSum", cum_sum_by_scan),
      {11,
       "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
       "ReduceSumSquare",
       count_axes_from_front},
      {11, "TopK", top_k_of_largest},
      {12, "ArgMax ArgMin", arg_extreme_from_front},
      {13, "Hardmax LogSoftmax Softmax", softmax_over_last_axis, softmax_over_flattened_axes},
      {13, "ReduceSum", reduced_axes_to_attribute, reduced_axes_to_input},
      {18, "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare",
       reduced_axes_to_attribute, reduced_axes_to_input},
      {20, "ReduceMax ReduceMin", reduce_bools},
  });
  return kSteps;
}

}  // namespace netgraft::opset
