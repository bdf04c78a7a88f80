#include <algorithm>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/slicing.hpp"
#include "formats/paddle/read/ops/batches.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "formats/paddle/read/ops/uses.hpp"

namespace netgraft::paddle {
namespace {

Outputs shape32(Context& c) { return c.cast(c.shape_of(c.input(0)), DType::Int32); }

/// 0 and -1 mean what they do in ONNX.
Outputs reshape(Context& c) {
  c.ignore("inplace");
  return c.op("Reshape", {c.input(0), required_ints(c, 1, "shape")});
}

Outputs flatten(Context& c) {
  Value* x = c.input(0);
  const int64_t first = c.int_attr("start_axis", 1);
  const int64_t last = c.int_attr("stop_axis", 1);
  if (x->rank() == 0) return c.unsqueeze(x, {0});
  const Ints span = normalize_axes({first, last}, x->rank());
  require(span[0] <= span[1], "start_axis {} lies after stop_axis {}", first, last);
  return merge_axes(c, x, span[0], span[1] + 1);
}

Outputs flatten_to_matrix(Context& c) { return c.op("Flatten", {c.input(0)}, {{"axis", c.int_attr("axis", 1)}}); }

/// Whether a value of the source goes to an operator that stops Paddle unless it has the rank that the program states.
bool must_have_stated_rank(const Value* value) {
  constexpr std::string_view kOfOneRank = "bilinear_interp bmm conv2d conv2d_transpose pad3d pool2d rnn transpose";
  constexpr std::string_view kPassingRankOn =
      "add assign batch_norm cast divide dropout gelu hardsigmoid hardswish layer_norm leaky_relu matmul multiply relu "
      "relu6 scale sigmoid softmax subtract swish tanh unsqueeze";
  return leads_to(value, kPassingRankOn,
                  [&](const Use& use) { return use.index == 0 && is_among(*use.user, kOfOneRank); });
}

/// Drops those of `axes` that have size 1 when the model runs, so the result has no fixed rank.
Value* squeeze_at_run_time(Builder& b, Value* x, const Ints& axes) {
  Ints dropped_size(x->rank(), -1);
  for (const int64_t axis : axes) dropped_size[axis] = 1;
  Value* shape = b.shape_of(x);
  return b.reshape(x, b.op("Compress", {shape, b.op("Not", {b.op("Equal", {shape, b.ints(dropped_size)})})}));
}

/// An axis whose size isn't 1 stays, so a dynamic size leaves the rank open, unless Paddle would stop at another rank.
Outputs squeeze(Context& c) {
  Value* x = c.input(0);
  Ints axes = known_ints(c, 1, "axes");
  if (axes.empty()) {
    const auto is_decided = [](Dim size) { return size == 1 || size.differs_from(1); };
    if (!x->has_rank() || !std::ranges::all_of(x->shape(), is_decided)) return c.op("Squeeze", {x});
    axes = all_axes(x);
  }
  if (!x->has_rank()) return c.squeeze(x, axes);
  if (x->rank() == 0) return x;
  axes = distinct_axes(axes, x);
  std::erase_if(axes, [&](int64_t axis) { return x->dim(axis).differs_from(1); });
  // Slices at computed bounds have a size that only the program knows to be 1.
  const Value* stated = c.source().input(0);
  const auto is_one = [&](int64_t axis) {
    const bool is_stated = stated->has_rank() && stated->rank() == x->rank() && stated->dim(axis) == 1;
    return x->dim(axis) == 1 || (is_stated && !x->dim(axis).is_named());
  };
  if (std::ranges::all_of(axes, is_one) || must_have_stated_rank(c.source().output(0))) return c.squeeze(x, axes);
  return squeeze_at_run_time(c, x, axes);
}

/// Each axis counts in the shape that the ones before it have left.
Outputs unsqueeze(Context& c) {
  Value* x = c.input(0);
  const Ints steps = known_ints(c, 1, "axes");
  if (steps.size() == 1) return c.unsqueeze(x, steps);
  Ints axes;
  for (const int64_t step : steps) {
    const int64_t place = normalize_axis(step, x->rank() + std::ssize(axes) + 1);
    for (int64_t& earlier : axes) earlier += earlier >= place ? 1 : 0;
    axes.push_back(place);
  }
  return c.unsqueeze(x, axes);
}

Outputs transpose(Context& c) {
  c.ignore("data_format");  // A hint for oneDNN.
  const Ints order = c.ints_attr(either_name(c, "perm", "axis"));
  return c.transpose(c.input(0), normalize_axes(order, std::ssize(order)));
}

Outputs concat(Context& c) {
  const Values parts = required_list(c, 0);
  return c.concat(parts, known_int(c, 1, "axis", 0));
}

Outputs stack(Context& c) {
  Values parts = required_list(c, 0);
  const int64_t axis = c.int_attr("axis", 0);
  for (Value*& part : parts) part = c.unsqueeze(part, {axis});
  return c.concat(parts, axis);
}

Outputs split_evenly(Context& c) { return c.split_evenly(c.input(0), known_int(c, 1, "axis", 0), c.int_attr("num")); }

/// One section may be -1, for the rest.
Outputs split(Context& c) {
  Value* x = c.input(0);
  const int64_t axis = known_int(c, 2, "axis", 0);
  Value* sections = ints_argument(c, 1, "sections");
  if (const int64_t parts = c.int_attr("num", 0); parts > 0) return c.split_evenly(x, axis, parts);
  require(sections != nullptr, "it has neither sections nor a number of parts");
  if (!is_non_negative(sections)) {
    Value* excess = c.op("Sub", {c.sizes_of(x, {axis}), c.reduce("ReduceSum", sections, {0}, true)});
    sections = c.add(sections, c.mul(c.cast(compare(c, "Equal", sections, -1), DType::Int64), excess));
  }
  if (const auto sizes = constant_ints(sections)) return c.split(x, axis, *sizes);
  return c.op_n("Split", {x, sections}, c.source().output_count(), {{"axis", normalize_axis(axis, x->rank())}});
}

Outputs unstack(Context& c) {
  c.ignore("num");  // It is the number of results.
  const int64_t axis = c.int_attr("axis", 0);
  Values parts = c.split(c.input(0), axis, Ints(c.source().output_count(), 1));
  for (Value*& part : parts) part = c.squeeze(part, {axis});
  return parts;
}

/// Paddle keeps a size with -1, and ONNX with 1.
Value* expand_to(Builder& b, Value* x, Value* shape) {
  const auto sizes = elements_of(shape);
  const auto has_known_sign = [](Dim size) { return size.is_constant() || size.is_size(); };
  if (!sizes || !std::ranges::all_of(*sizes, has_known_sign)) return b.op("Expand", {x, b.op("Abs", {shape})});
  Ints signs;
  for (const Dim size : *sizes) signs.push_back(size == -1 ? -1 : 1);
  return b.op("Expand", {x, std::ranges::contains(signs, -1) ? b.mul(shape, b.ints(signs)) : shape});
}

Outputs expand(Context& c) { return expand_to(c, c.input(0), required_ints(c, 1, "shape")); }

Outputs expand_as(Context& c) {
  const Ints stored = c.ints_attr("target_shape", {});
  if (c.optional_input(1) != nullptr) return c.op("Expand", {c.input(0), c.shape_of(c.input(1))});
  require(!std::ranges::contains(stored, -1), "its target shape has a dynamic dimension, and no tensor gives it");
  return c.op("Expand", {c.input(0), c.ints(stored)});
}

Outputs tile(Context& c) {
  Value* x = c.input(0);
  Value* repeats = required_ints(c, 1, either_name(c, "expand_times", "repeat_times"));
  const int64_t missing = x->rank() - length_of_list(repeats, "repeats");
  if (missing > 0) repeats = c.concat({c.ints(Ints(missing, 1)), repeats}, 0);
  x = c.unsqueeze(x, axis_range(0, std::max<int64_t>(-missing, 0)));
  return x->rank() == 0 ? x : c.op("Tile", {x, repeats});
}

Outputs flip(Context& c) {
  Value* x = c.input(0);
  return flipped(c, x, distinct_axes(known_ints(c, 1, "axis"), x));
}

Outputs roll_axes(Context& c) {
  Value* x = c.input(0);
  Value* shifts = required_ints(c, 1, "shifts");
  const Ints axes = c.ints_attr("axis", {});
  if (axes.empty()) {
    Value* flat = flattened(c, x);
    Value* rolled = roll(c, flat, list_item(c, shifts, 0), 0);
    return reshape_to(c, rolled, c.shape_of(x));
  }
  for (int64_t i = 0; i < std::ssize(axes); ++i) x = roll(c, x, list_item(c, shifts, i), axes[i]);
  return x;
}

Outputs repeat_interleave(Context& c) {
  c.ignore("output_size");  // It only saves Paddle from adding up the repeats.
  Value* x = c.input(0);
  const int64_t axis = normalize_axis(c.int_attr(either_name(c, "axis", "dim"), 0), x->rank());
  Value* repeats = required_ints(c, 1, either_name(c, "repeats", "Repeats"));
  return repeat_each(c, x, repeats, axis);
}

/// The same columns of every matrix.
Values partial_columns(Context& c) {
  const int64_t start = c.int_attr("start_index", 0);
  const int64_t length = c.int_attr("length", -1);
  Values parts = required_list(c, 0);
  for (Value*& part : parts) {
    part = c.slice(part, 1, start);
    if (length >= 0) part = c.slice(part, 1, 0, length);
  }
  return parts;
}

Outputs partial_concat(Context& c) { return c.concat(partial_columns(c), 1); }
Outputs partial_sum(Context& c) { return sum_of(c, partial_columns(c)); }

/// Row i is repeated once for each row of Y's sequence i. ONNX has no sequence boundaries, so there must be only one.
Outputs sequence_expand(Context& c) {
  Value* x = c.input(0);
  require(c.int_attr("ref_level", -1) == -1, "only the innermost level of sequences is supported");
  require_one_image(x);
  return c.op("Expand", {x, c.concat({c.sizes_of(c.input(1), {0}), c.ints(Ints(x->rank() - 1, 1))}, 0)});
}

Outputs is_empty(Context& c) { return compare(c, "Equal", c.op("Size", {c.input(0)}), 0); }

/// The first releases repeat whole axes.
Outputs tile_as(Context& c) {
  return c.op("Tile", {c.input(0), c.op("Div", {c.shape_of(c.input(1)), c.shape_of(c.input(0))})});
}

Outputs broadcast_tensors(Context& c) { return broadcast_together(c, required_list(c, 0)); }

}  // namespace

Family shape_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"broadcast_tensors", "broadcast_tensors", broadcast_tensors},
      {"concat", "concat", concat, "X AxisTensor"},
      {"expand", "expand_v2", expand, "X Shape|expand_shapes_tensor"},
      {"expand_as", "expand_as_v2", expand_as, "X Y|target_tensor"},
      {"", "expand_as", tile_as, "X target_tensor"},
      {"flatten", "flatten_contiguous_range", flatten},
      {"", "flatten flatten2", flatten_to_matrix},
      {"flip", "flip reverse", flip, "X axis"},
      {"is_empty", "is_empty", is_empty},
      {"numel", "size", direct<"Size">, "Input"},
      {"", "partial_concat", partial_concat},
      {"", "partial_sum", partial_sum},
      {"repeat_interleave repeat_interleave_with_tensor_index", "repeat_interleave", repeat_interleave,
       "X RepeatsTensor"},
      {"reshape", "reshape reshape2", reshape, "X ShapeTensor|Shape"},
      {"roll", "roll", roll_axes, "X ShiftsTensor"},
      {"", "sequence_expand", sequence_expand, "X Y"},
      {"shape", "shape", shape32, "Input"},
      {"shape64", "", direct<"Shape">},
      {"split", "split", split, "X SectionsTensorList AxisTensor"},
      {"split_with_num", "", split_evenly},
      {"squeeze", "squeeze squeeze2", squeeze, "X axes"},
      {"stack", "stack", stack, "X", "Y"},
      {"tile", "tile", tile, "X RepeatTimes|repeat_times_tensor|repeat_times"},
      {"", "expand", tile, "X ExpandTimes|expand_times_tensor"},
      {"transpose", "transpose transpose2", transpose},
      {"unbind", "unbind", unstack},
      {"unsqueeze", "unsqueeze unsqueeze2", unsqueeze, "X AxesTensorList|AxesTensor"},
      {"unstack", "unstack", unstack, "X", "Y"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
