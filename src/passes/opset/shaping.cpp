// Operators that make, reshape, cut and pad tensors.
#include <algorithm>
#include <array>

#include "onnx/schema.hpp"
#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

Value* element(Crossing& b, Value* list, int64_t index) { return as_index(b, take(b, list, b.integer(index))); }

Value* at_least_zero(Builder& b, Value* x) { return is_never_negative(x) ? x : b.op("Max", {x, number(b, x, 0)}); }

/// An initializer may have any type at any opset.
void constant_as_initializer(Node& node, Crossing& b) {
  if (!schema_violation(node, b.target())) return;
  require(node.output()->constant.has_value(), "it can't be sparse");
  b.replace(b.constant(*node.output()->constant));
}

void fill_by_expand(Node& node, Crossing& b) {
  const Tensor value = fill_value(node);
  b.replace(b.op("Expand", {b.constant(value.reshaped({})), node.required_input(0)}));
}

Value* range_length(Builder& b, Value* start, Value* limit, Value* delta) {
  Value* span = constant_scalar(start) == 0 ? limit : b.sub(limit, start);
  if (is_float(span->dtype())) {
    Value* steps = b.op("Div", {b.cast(span, DType::Float64), b.cast(delta, DType::Float64)});
    return b.cast(b.op("Ceil", {steps}), DType::Int64);
  }
  if (constant_scalar(delta) == 1) return span;
  Value* sign = choose(b, b.op("Less", {delta, b.integer(0)}), b.integer(-1), b.integer(1));
  return b.div(b.add(span, b.sub(delta, sign)), delta);
}

/// The positions of the elements of a vector of ones count upwards.
void range_by_non_zero(Node& node, Crossing& b) {
  const DType dtype = known_dtype(node.required_input(0));
  const DType working = is_float(dtype) ? dtype : DType::Int64;
  Value* start = b.cast(node.input(0), working);
  Value* limit = b.cast(node.required_input(1), working);
  Value* delta = b.cast(node.required_input(2), working);
  Value* length = b.reshape(at_least_zero(b, range_length(b, start, limit, delta)), Ints{1});
  Value* y = b.cast(b.squeeze(b.op("NonZero", {b.fill(length, b.scalar(DType::Bool, 1))}), {0}), working);
  if (constant_scalar(delta) != 1) y = b.mul(y, delta);
  if (constant_scalar(start) != 0) y = b.add(y, start);
  b.replace(b.cast(y, dtype));
}

void shape_by_slice(Node& node, Crossing& b) {
  const int64_t start = node.attributes.integer("start", 0);
  const int64_t end = node.attributes.integer("end", INT64_MAX);
  node.attributes = {};
  if (start != 0 || end != INT64_MAX) b.replace(b.slice(b.again(node.inputs(), {})[0], 0, start, end));
}

bool is_never_empty(const Value* x) {
  const auto shape = x->type.fixed_shape();
  return shape && element_count(*shape) > 0;
}

/// The entries of a Reshape's shape that might be a 0 where the input's size is not.
std::vector<size_t> doubtful_sizes(const Value* x, const std::vector<Dim>& sizes) {
  std::vector<size_t> doubtful;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const bool copied = x->has_rank() && i < x->shape().size() && x->shape()[i] == sizes[i];
    if (!copied && !sizes[i].differs_from(0)) doubtful.push_back(i);
  }
  return doubtful;
}

/// Before `allowzero`, a 0 copies the input's size. So the input is first given a size of 0 wherever the shape has one.
Value* with_zeros_of(Builder& b, Value* x, Value* shape) {
  Value* ones = b.fill(b.shape_of(shape), b.integer(1));
  Value* flat = b.op("Reshape", {x, b.concat({ones, b.ints({-1})}, 0)});
  Value* kept = b.cast(b.cast(shape, DType::Bool), DType::Int64);
  return b.op("Expand", {flat, b.concat({kept, b.ints({1})}, 0)});
}

void reshape_without_allowzero(Node& node, Crossing& b) {
  const bool literal_zeros = node.attributes.flag("allowzero");
  node.attributes.erase("allowzero");
  Value* x = node.required_input(0);
  if (!literal_zeros || is_never_empty(x)) return;
  if (auto sizes = elements_of(node.required_input(1))) {
    const std::vector<size_t> doubtful = doubtful_sizes(x, *sizes);
    // A shape may not hold both -1 and 0.
    if (doubtful.empty() || std::ranges::contains(*sizes, Dim(-1))) return;
    // The free sizes of the model's inputs are taken to be positive, or every transformer would pay for the guard.
    const auto is_free = [&](size_t i) { return !(*sizes)[i].is_constant() && (*sizes)[i].is_named(); };
    const bool all_free = std::ranges::all_of(doubtful, is_free);
    (*sizes)[doubtful[0]] = -1;
    if (const auto fixed = to_ints(*sizes); fixed && !std::ranges::contains(*fixed, 0)) {
      node.set_input(1, b.ints(*fixed));
      return;
    }
    if (all_free) return;
  }
  node.set_input(0, with_zeros_of(b, x, node.input(1)));
}

void unit_axes_to_attribute(Node& node, Crossing& /*b*/) {
  if (node.input(1) != nullptr) {
    const Ints axes = constant_list(node, 1, "axes");
    require(!axes.empty(), "its list of axes can't be empty");
    node.attributes.set({"axes", axes});
  }
  keep_inputs(node, 1);
}

void unit_axes_to_input(Node& node, Crossing& b) {
  const Ints axes = node.attributes.ints("axes", {});
  if (!axes.empty()) node.set_input(1, b.ints(axes));
  node.attributes.erase("axes");
}

/// From opset 18 on the last part may be smaller.
void split_without_count(Node& node, Crossing& b) {
  if (!node.attributes.has("num_outputs")) return;
  const int64_t parts = node.attributes.integer("num_outputs");
  const int64_t axis = node.attributes.integer("axis", 0);
  require(std::cmp_equal(parts, node.output_count()) && parts > 0, "num_outputs is not its number of outputs");
  node.attributes.erase("num_outputs");
  Value* x = node.required_input(0);
  if (x->has_rank() && floor_mod(x->dim(axis), parts) == 0) return;
  Value* size = b.sizes_of(x, {axis});
  Value* part = b.div(b.add(size, b.integer(parts - 1)), b.integer(parts));
  Values sizes(parts - 1, part);
  sizes.push_back(b.sub(size, b.mul(part, b.integer(parts - 1))));
  node.set_input(1, b.concat(sizes, 0));
}

void split_with_count(Node& node, Crossing& /*b*/) {
  if (node.input(1) == nullptr) node.attributes.set({"num_outputs", node.output_count()});
}

void split_sizes_to_attribute(Node& node, Crossing& b) {
  Value* sizes = node.input(1);
  if (sizes == nullptr || constant_ints(sizes)) {
    if (sizes != nullptr) node.attributes.set({"split", *constant_ints(sizes)});
    keep_inputs(node, 1);
    return;
  }
  Values parts;
  Value* axes = b.ints({node.attributes.integer("axis", 0)});
  Value* start = b.ints({0});
  for (int64_t i = 0; std::cmp_less(i, node.output_count()); ++i) {
    Value* size = b.slice(sizes, 0, i, i + 1);
    Value* end = i == 0 ? size : b.add(start, size);
    parts.push_back(b.op("Slice", {node.input(0), start, end, axes}));
    start = end;
  }
  b.replace(parts);
}

void split_sizes_to_input(Node& node, Crossing& b) {
  const Ints sizes = node.attributes.ints("split", {});
  if (!sizes.empty()) node.set_input(1, b.ints(sizes));
  node.attributes.erase("split");
}

void slice_axes_from_front(Node& node, Crossing& b) {
  Value* axes = node.input(3);
  if (axes != nullptr && !is_never_negative(axes))
    node.set_input(3, from_front(b, axes, b.integer(node.input(0)->rank())));
}

Value* slice_indices(Builder& b, Value* size, Value* start, Value* end, Value* step) {
  Value* lowest = choose(b, b.op("Less", {step, b.integer(0)}), b.integer(-1), b.integer(0));
  Value* highest = constant_scalar(lowest) == 0 ? size : b.add(size, lowest);
  const auto clamped = [&](Value* position, Value* floor) {
    if (constant_scalar(position) == 0 && constant_scalar(lowest) == 0) return position;
    if (constant_scalar(position) >= INT32_MAX) return highest;
    if (is_never_negative(position)) return b.op("Min", {position, highest});
    return b.op("Min", {b.op("Max", {from_front(b, position, size), floor}), highest});
  };
  return b.op("Range", {clamped(start, b.integer(0)), clamped(end, lowest), step});
}

void slice_bounds_to_attributes(Node& node, Crossing& b) {
  Value* y = node.required_input(0);
  const Ints axes =
      node.input(3) != nullptr ? constant_list(node, 3, "axes") : axis_range(0, node.required_input(1)->dim(0).value());
  Ints starts;
  Ints ends;
  Ints plain_axes;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    Value* start = element(b, node.required_input(1), i);
    Value* end = element(b, node.required_input(2), i);
    Value* step = node.input(4) != nullptr ? element(b, node.input(4), i) : b.integer(1);
    if (constant_ints(start) && constant_ints(end) && constant_scalar(step) == 1) {
      starts.push_back(constant_ints(start)->at(0));
      ends.push_back(constant_ints(end)->at(0));
      plain_axes.push_back(axes[i]);
    } else {
      y = take(b, y, slice_indices(b, size_of(b, y, axes[i]), start, end, step), axes[i]);
    }
  }
  b.replace(starts.empty() ? y : b.again({y}, {{"starts", starts}, {"ends", ends}, {"axes", plain_axes}})[0]);
}

void slice_bounds_to_inputs(Node& node, Crossing& b) {
  node.set_input(1, b.ints(node.attributes.ints("starts")));
  node.set_input(2, b.ints(node.attributes.ints("ends")));
  if (node.attributes.has("axes")) node.set_input(3, b.ints(node.attributes.ints("axes")));
  node.attributes = {};
}

Value* with_constant_slice(Builder& b, Value* x, int64_t axis, Value* value) {
  Values sizes;
  for (int64_t i = 0; i < x->rank(); ++i) sizes.push_back(i == axis ? b.ints({1}) : b.sizes_of(x, {i}));
  return b.concat({x, b.fill(b.concat(sizes, 0), value != nullptr ? value : number(b, x, 0))}, axis);
}

void pad_by_gather(Node& node, Crossing& b) {
  Value* y = node.required_input(0);
  const int64_t rank = y->rank();
  const std::string mode = node.attributes.text("mode", "constant");
  Value* pads = node.required_input(1);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Value* before = element(b, pads, axis);
    Value* after = element(b, pads, rank + axis);
    if (constant_scalar(before) == 0 && constant_scalar(after) == 0) continue;
    Value* indices = padding_sources(b, mode, size_of(b, y, axis), before, after);
    y = take(b, mode == "constant" ? with_constant_slice(b, y, axis, node.input(2)) : y, indices, axis);
  }
  b.replace(y);
}

void pad_amounts_to_attributes(Node& node, Crossing& b) {
  const DType dtype = known_dtype(node.required_input(0));
  const auto pads = constant_ints(node.required_input(1));
  const auto value = pad_value(node);
  const bool fits_attribute = value && (dtype != DType::Float64 || static_cast<float>(*value) == *value);
  if (!pads || !fits_attribute || (is_integer(dtype) && bit_width(dtype) >= 32)) {
    pad_by_gather(node, b);
    return;
  }
  node.attributes.set({"pads", *pads});
  if (*value != 0) node.attributes.set({"value", *value});
  keep_inputs(node, 1);
}

void pad_amounts_to_inputs(Node& node, Crossing& b) {
  node.set_input(1, b.ints(node.attributes.ints("pads")));
  const double value = node.attributes.real("value", 0);
  if (value != 0) node.set_input(2, number(b, node.required_input(0), value));
  node.attributes.erase("pads");
  node.attributes.erase("value");
}

void pad_all_axes(Node& node, Crossing& b) {
  if (Value* axes = node.input(3)) {
    const int64_t rank = node.required_input(0)->rank();
    Value* pads = node.required_input(1);
    if (const auto listed = constant_ints(axes)) {
      const int64_t count = std::ssize(*listed);
      Ints sources(2 * rank, 2 * count);
      for (int64_t i = 0; i < count; ++i) {
        sources[normalize_axis((*listed)[i], rank)] = i;
        sources[normalize_axis((*listed)[i], rank) + rank] = count + i;
      }
      node.set_input(1, take(b, b.concat({pads, b.ints({0})}, 0), b.ints(sources)));
    } else {
      Value* begins = from_front(b, b.cast(axes, DType::Int64), b.integer(rank));
      Value* places = b.concat({begins, b.add(begins, b.integer(rank))}, 0);
      node.set_input(1, b.op("ScatterElements", {b.ints(Ints(2 * rank, 0)), places, pads}));
    }
  }
  keep_inputs(node, node.input(2) != nullptr ? 3 : 2);
}

void pad_without_wrap(Node& node, Crossing& b) {
  if (node.attributes.text("mode", "constant") != "wrap") return;
  pad_all_axes(node, b);
  pad_by_gather(node, b);
}

/// The two modes differ only in the order of the channels.
void depth_to_space_without_mode(Node& node, Crossing& b) {
  const std::string mode = node.attributes.text("mode", "DCR");
  node.attributes.erase("mode");
  if (mode == "DCR") return;
  require(mode == "CRD", "there is no mode '{}'", mode);
  Value* x = node.required_input(0);
  const int64_t block = node.attributes.integer("blocksize");
  Value* grouped = b.reshape(positions(b, size_of(b, x, 1)), Ints{-1, block * block});
  node.set_input(0, take(b, x, b.reshape(b.transpose(grouped, {1, 0}), Ints{-1}), 1));
}

void trilu(Node& node, Crossing& b) {
  Value* x = node.required_input(0);
  Value* rows = b.unsqueeze(positions(b, size_of(b, x, -2)), {1});
  Value* diagonals = b.sub(positions(b, size_of(b, x, -1)), rows);
  Value* offset = node.input(1) != nullptr ? as_index(b, node.input(1)) : b.integer(0);
  Value* cleared = b.op(node.attributes.flag("upper", true) ? "Less" : "Greater", {diagonals, offset});
  require(is_arithmetic(known_dtype(x)), "it can't take {}", x->dtype());
  b.replace(x->dtype() == DType::Bool ? b.op("And", {b.op("Not", {cleared}), x})
                                      : b.where(cleared, number(b, x, 0), x));
}

}  // namespace

std::span<const Step> shaping_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      {9, "Constant", constant_as_initializer},
      introduced(9, "ConstantOfShape", fill_by_expand),
      {10, "Slice", slice_bounds_to_attributes, slice_bounds_to_inputs},
      {11, "Compress Concat Flatten Split", count_axis_from_front},
      {11, "Constant", constant_as_initializer},
      {11, "DepthToSpace", depth_to_space_without_mode},
      {11, "Pad", pad_amounts_to_attributes, pad_amounts_to_inputs},
      introduced(11, "Range", range_by_non_zero),
      {11, "Slice", slice_axes_from_front},
      {11, "Squeeze Unsqueeze", count_axes_from_front},
      {12, "Constant", constant_as_initializer},
      {13, "Split", split_sizes_to_attribute, split_sizes_to_input},
      {13, "Squeeze Unsqueeze", unit_axes_to_attribute, unit_axes_to_input},
      {14, "Reshape", reshape_without_allowzero},
      introduced(14, "Trilu", trilu),
      {15, "Shape", shape_by_slice},
      {18, "Pad", pad_all_axes},
      {18, "Split", split_without_count, split_with_count},
      {19, "Pad", pad_without_wrap},
  });
  return kSteps;
}

}  // namespace netgraft::opset
