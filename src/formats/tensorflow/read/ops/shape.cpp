// Shapes, and operators that move elements without looking at them.
#include <algorithm>
#include <array>
#include <numeric>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "formats/tensorflow/read/ops/families.hpp"

namespace netgraft::tensorflow {
namespace {

Outputs shapes(Context& c) {
  const DType dtype = c.dtype_attr("out_type", DType::Int32);
  Values results;
  for (Value* x : c.inputs()) results.push_back(c.cast(c.shape_of(x), dtype));
  return results;
}

Outputs size(Context& c) { return c.cast(c.op("Size", {c.input(0)}), c.dtype_attr("out_type", DType::Int32)); }
Outputs rank(Context& c) { return c.cast(rank_of(c, c.input(0)), DType::Int32); }
Outputs reshape(Context& c) { return reshape_to(c, c.input(0), as_index_list(c, c.input(1))); }

Outputs squeeze(Context& c) {
  Value* x = c.input(0);
  Ints axes = c.ints_attr("squeeze_dims", {});
  if (x->has_rank()) axes = normalize_axes(axes, x->rank());
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  if (!axes.empty()) return c.squeeze(x, axes);
  // Every axis of size 1 goes, so with a free size even the rank is known only at run time.
  const auto sizes = x->type.fixed_shape();
  if (!sizes) return c.op("Squeeze", {x});
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if ((*sizes)[axis] == 1) axes.push_back(axis);
  }
  return c.squeeze(x, axes);
}

Outputs expand_dims(Context& c) {
  if (constant_ints(c.input(1))) return c.unsqueeze(c.input(0), {c.int_input(1, "axis")});
  return c.op("Unsqueeze", {c.input(0), as_index_list(c, c.input(1))});
}

Outputs transpose(Context& c) {
  const Ints permutation = c.ints_input(1, "permutation");
  return c.transpose(c.input(0), normalize_axes(permutation, std::ssize(permutation)));
}

Outputs conjugate_transpose(Context& c) {
  require(is_arithmetic(c.input(0)->dtype()), "type {} is not supported", c.input(0)->dtype());
  return transpose(c);
}

Outputs invert_permutation(Context& c) {
  Value* x = c.input(0);
  if (const auto known = constant_ints(x)) return c.cast(c.ints(inverse_permutation(*known)), x->dtype());
  return scatter_rows(c, x, x, c.cast(positions(c, size_of(c, x, 0)), x->dtype()), "none");
}

Outputs concat(Context& c) {
  require(c.inputs().size() > 1, "there is nothing to join");
  const size_t axis_input = c.source_op() == "Concat" ? 0 : c.inputs().size() - 1;
  Values parts = c.inputs();
  parts.erase(parts.begin() + axis_input);
  return c.concat(parts, c.int_input(axis_input, "axis"));
}

Outputs pack(Context& c) {
  const int64_t axis = c.int_attr("axis", 0);
  Values parts;
  for (Value* x : c.inputs()) parts.push_back(c.unsqueeze(x, {axis}));
  return c.concat(parts, axis);
}

Outputs unpack(Context& c) {
  Value* x = c.input(0);
  const int64_t count = c.int_attr("num");
  int64_t axis = c.int_attr("axis", 0);
  if (x->has_rank()) {
    axis = normalize_axis(axis, x->rank());
    require(!x->dim(axis).differs_from(count), "an axis of size {} can't give {} values", x->dim(axis), count);
  }
  Values parts(c.source().output_count());
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    if (c.is_output_used(i)) parts[i] = gather_batched(c, x, c.integer(i), axis, 0);
  }
  return parts;
}

Outputs split_evenly(Context& c) {
  Value* x = c.input(1);
  const int64_t axis = c.int_input(0, "axis");
  const int64_t count = c.int_attr("num_split");
  const auto size = x->has_rank() ? x->dim(axis).constant() : std::nullopt;
  require(count > 0 && size.value_or(0) % count == 0, "its axis can't be split into {} equal parts", count);
  // ONNX Runtime wants at least one element for each part that it works out.
  if (size == 0) return Values(c.source().output_count(), x);
  if (size || !x->has_rank() || count == 1 || count > kMostTrackedElements || c.target_opset() < 18) {
    return c.split_evenly(x, axis, count);
  }
  Value* part = c.div(c.sizes_of(x, {axis}), c.integer(count));
  return c.op_n("Split", {x, c.concat(Values(count, part), 0)}, count, {{"axis", normalize_axis(axis, x->rank())}});
}

/// The parts after the open one are counted from the end, so the size of the axis isn't needed.
Values split_around(Builder& b, Value* x, int64_t axis, const Ints& sizes) {
  Values parts;
  int64_t start = 0;
  for (auto size = sizes.begin(); size != sizes.end(); ++size) {
    const bool from_end = std::find(sizes.begin(), size + 1, -1) <= size;
    const int64_t rest = from_end ? std::accumulate(size + 1, sizes.end(), int64_t{0}) : 0;
    const int64_t end = !from_end ? start + *size : rest == 0 ? INT64_MAX : -rest;
    parts.push_back(b.slice(x, axis, std::exchange(start, end), end));
  }
  return parts;
}

/// One size may be -1, for all that the others leave.
Outputs split_by_sizes(Context& c) {
  constexpr int64_t kMostParts = 1 << 16;
  const int64_t count = c.int_attr("num_split");
  require(count > 0 && count <= kMostParts, "it can't be split into {} parts", count);
  Value* x = c.input(0);
  const int64_t axis = c.int_input(2, "axis");
  if (auto sizes = constant_ints(c.input(1))) {
    const auto is_valid = [](int64_t size) { return size >= -1 && size <= INT32_MAX; };
    require(std::ranges::all_of(*sizes, is_valid) && std::ranges::count(*sizes, -1) <= 1 && std::ssize(*sizes) == count,
            "its sizes are not valid");
    if (const auto open = std::ranges::find(*sizes, -1); open != sizes->end()) {
      if (!x->has_rank() || !x->dim(axis).is_constant()) return split_around(c, x, axis, *sizes);
      *open += x->dim(axis).value() - std::accumulate(sizes->begin(), sizes->end(), int64_t{0});
    }
    return c.split(x, axis, *sizes);
  }
  Value* sizes = reshape_to(c, as_index_list(c, c.input(1)), c.ints({count}));
  if (!is_non_negative(sizes)) {
    Value* rest = c.op("Sub", {size_of(c, x, axis), c.reduce("ReduceSum", sizes, {0}, false)});
    sizes = c.op("Where", {compare(c, "Less", sizes, 0), c.add(sizes, rest), sizes});
  }
  return c.op_n("Split", {x, sizes}, count, {{"axis", x->has_rank() ? normalize_axis(axis, x->rank()) : axis}});
}

Outputs tile(Context& c) {
  const auto repeats = constant_ints(c.input(1));
  if (repeats && *repeats == Ints(repeats->size(), 1)) return c.input(0);
  return c.op("Tile", {c.input(0), as_index_list(c, c.input(1))});
}

Outputs broadcast_to(Context& c) { return c.op("Expand", {c.input(0), as_index_list(c, c.input(1))}); }

Outputs broadcast_shapes(Context& c) {
  Value* length = c.op("Max", {size_of(c, c.input(0), 0), size_of(c, c.input(1), 0)});
  const auto padded = [&](Value* shape) {
    Value* missing = as_index_list(c, c.sub(length, size_of(c, shape, 0)));
    return constant_scalar(missing) == 0 ? shape : c.concat({c.fill(missing, c.scalar_like(shape, 1)), shape}, 0);
  };
  Value* left = padded(c.input(0));
  Value* right = padded(c.input(1));
  return c.where(compare(c, "Equal", left, 1), right, left);
}

Outputs fill(Context& c) {
  c.ignore("index_type");  // Of the shape.
  return c.fill(as_index_list(c, c.input(0)), c.input(1));
}

template <int value>
Outputs fill_like(Context& c) {
  return c.fill(c.shape_of(c.input(0)), c.scalar_like(c.input(0), value));
}

Outputs empty(Context& c) {
  c.ignore("init");  // Without it any content is right, so zeros are too.
  return c.fill(c.input(0), c.scalar(c.dtype_attr("dtype"), 0));
}

Outputs range(Context& c) {
  Value* start = c.input(0);
  Value* delta = c.input(2);
  if (!is_float(start->dtype())) return widened_op(c, "Range", c.inputs());
  // ONNX's Range adds the step again and again, which drifts, and may count the elements in another precision.
  Value* count = c.op("Ceil", {c.div(c.sub(c.input(1), start), delta)});
  return c.add(c.mul(c.cast(positions(c, count), start->dtype()), delta), start);
}

/// The last element is exactly `stop`, unless it is also the first.
Outputs linear_space(Context& c) {
  Value* start = c.input(0);
  Value* stop = c.input(1);
  Value* count = as_index(c, c.input(2));
  Value* steps = c.op("Max", {c.sub(count, c.integer(1)), c.integer(1)});
  Value* step = c.op("Div", {c.sub(stop, start), c.cast(steps, start->dtype())});
  Value* position = positions(c, count);
  Value* values = c.add(c.mul(c.cast(position, start->dtype()), step), start);
  return c.where(c.op("Equal", {position, steps}), stop, values);
}

/// TensorFlow has a pair for each axis, and ONNX all the begins and then all the ends.
Value* pad_amounts(Context& c) { return c.reshape(c.transpose(c.cast(c.input(1), DType::Int64), {1, 0}), Ints{-1}); }

/// `value` may be null.
Value* pad_with(Context& c, const char* mode, Value* value) {
  const DType dtype = c.input(0)->dtype();
  // Pad lacks kernels for 16-bit integers, and took bool only from opset 13 on.
  const DType carrier = dtype == DType::Bool || bit_width(dtype) == 16 ? widely_supported(dtype) : dtype;
  Value* x = c.cast(c.input(0), carrier);
  if (value != nullptr) value = c.cast(value, carrier);
  Value* amounts = pad_amounts(c);
  if (const auto known = constant_ints(amounts)) return c.cast(c.pad(x, *known, mode, value), dtype);
  return c.cast(c.op("Pad", {x, amounts, value}, {{"mode", std::string(mode)}}), dtype);
}

Outputs pad(Context& c) { return pad_with(c, "constant", c.optional_input(2)); }

Outputs mirror_pad(Context& c) {
  if (c.choice_attr("mode", {"REFLECT", "SYMMETRIC"}) == "REFLECT") return pad_with(c, "reflect", nullptr);
  const auto known = constant_ints(c.input(1));
  if (known && std::ranges::all_of(*known, [](int64_t amount) { return amount <= 1; })) {
    return pad_with(c, "edge", nullptr);
  }
  Value* x = c.input(0);
  Value* amounts = pad_amounts(c);
  const int64_t rank = x->has_rank() ? x->rank() : c.input(1)->dim(0).value();
  for (int64_t axis = 0; axis < rank; ++axis) {
    Value* before = c.gather(amounts, c.integer(axis));
    x = pad_symmetrically(c, x, axis, before, c.gather(amounts, c.integer(rank + axis)));
  }
  return x;
}

/// The first version marks the axes, and the second lists them.
Outputs reverse(Context& c) {
  const Ints axes = c.ints_input(1, "axes");
  const bool is_mask = c.input(1)->dtype() == DType::Bool;
  std::vector<SliceRange> ranges;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (!is_mask || axes[i] != 0) ranges.emplace_back(is_mask ? i : axes[i], -1, -INT64_MAX, -1);
  }
  return c.slice(c.input(0), ranges);
}

Outputs reverse_sequence(Context& c) {
  Value* x = c.input(0);
  // A length of 1 means the same as 0, for which ONNX Runtime leaves the result unwritten.
  Value* lengths = c.op("Max", {c.cast(c.input(1), DType::Int64), c.integer(1)});
  const Ints axes = {c.int_attr("batch_dim", 0), c.int_attr("seq_dim")};
  if (axes == Ints{0, 1} || axes == Ints{1, 0}) {
    return c.op("ReverseSequence", {x, lengths}, {{"batch_axis", axes[0]}, {"time_axis", axes[1]}});
  }
  // ONNX wants the two axes in front.
  Ints order = normalize_axes(axes, x->rank());
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (!std::ranges::contains(order, axis)) order.push_back(axis);
  }
  Value* reversed = c.op("ReverseSequence", {c.transpose(x, order), lengths}, {{"batch_axis", 0}, {"time_axis", 1}});
  return c.transpose(reversed, inverse_permutation(order));
}

Outputs roll_axes(Context& c) {
  Value* x = c.input(0);
  Value* shifts = as_index_list(c, c.input(1));
  const Ints axes = c.ints_input(2, "axes");
  for (int64_t i = 0; i < std::ssize(axes); ++i) x = roll(c, x, list_item(c, shifts, i), axes[i]);
  return x;
}

}  // namespace

Family shape_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"BroadcastArgs", broadcast_shapes},
      {"BroadcastTo", broadcast_to},
      {"Concat", concat},
      {"ConcatV2", concat},
      {"ConjugateTranspose", conjugate_transpose},
      {"Empty", empty},
      {"ExpandDims", expand_dims},
      {"Fill", fill},
      {"InvertPermutation", invert_permutation},
      {"LinSpace", linear_space},
      {"MirrorPad", mirror_pad},
      {"OnesLike", fill_like<1>},
      {"Pack", pack},
      {"Pad", pad},
      {"PadV2", pad},
      {"Range", range},
      {"Rank", rank},
      {"Reshape", reshape},
      {"Reverse", reverse},
      {"ReverseSequence", reverse_sequence},
      {"ReverseV2", reverse},
      {"Roll", roll_axes},
      {"Shape", shapes},
      {"ShapeN", shapes},
      {"Size", size},
      {"Split", split_evenly},
      {"SplitV", split_by_sizes},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unpack", unpack},
      {"VariableShape", shapes},
      {"ZerosLike", fill_like<0>},
  });
  return kTranslators;
}

}  // namespace netgraft::tensorflow
