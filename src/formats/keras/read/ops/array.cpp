// Operators that shape, join and split, of keras.ops and of TensorFlow.
#include <algorithm>
#include <array>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/keras/read/ops/families.hpp"
#include "support/text.hpp"

namespace netgraft::keras {
namespace {

int64_t axis_of(Context& c) { return integers(c, "axis", 1, 0)[0]; }
Value* sizes(Context& c, std::initializer_list<const char*> names) {
  return flattened(c, tensor(c, given_name(c, names), DType::Int64));
}

Outputs shape(Context& c) { return c.cast(c.shape_of(first(c)), dtype_option(c, "out_type").value_or(DType::Int32)); }
Outputs reshape_op(Context& c) { return tf_op(c, "Reshape", {first(c), sizes(c, {"newshape", "shape"})}); }
Outputs ravel(Context& c) { return flattened(c, first(c)); }
Outputs expand_dims(Context& c) { return c.unsqueeze(first(c), integers(c, "axis")); }

Outputs squeeze(Context& c) {
  return tf_op(c, "Squeeze", {first(c)}, {{"squeeze_dims", is_given(c, "axis") ? integers(c, "axis") : Ints()}});
}

Outputs transpose(Context& c) {
  c.ignore("conjugate");  // Nothing here is complex.
  Value* x = first(c);
  const std::string name = given_name(c, {"axes", "perm"});
  Ints order = all_axes(x);
  std::ranges::reverse(order);
  if (is_given(c, name)) order = normalize_axes(integers(c, name), x->rank());
  require(std::ranges::is_permutation(order, all_axes(x)), "its axes don't fit rank {}", x->rank());
  return c.transpose(x, order);
}

Outputs swap_axes(Context& c) {
  Value* x = first(c);
  const int64_t axis = c.int_attr("axis1");
  return swapped(c, x, axis, c.int_attr("axis2"));
}

Outputs move_axes(Context& c) {
  Value* x = first(c);
  const Ints from = integers(c, "source");
  return c.transpose(x, moved_axes(x->rank(), from, integers(c, "destination", from.size())));
}

Outputs concatenate_op(Context& c) { return c.concat(promoted(c, items_of(c, "0")), axis_of(c)); }
Outputs stack(Context& c) { return tf_op(c, "Pack", promoted(c, items_of(c, "0")), {{"axis", axis_of(c)}}); }

Outputs unstack(Context& c) {
  Value* x = first(c);
  const int64_t count = is_given(c, "num") ? c.int_attr("num") : x->dim(axis_of(c)).value();
  return tensorflow::translate_node(c, "Unpack", {x}, c.source().output_count(),
                                    {{"axis", axis_of(c)}, {"num", count}});
}

/// A list is of sizes for TensorFlow, and of the places to cut at for keras.ops.
Outputs split(Context& c) {
  const int64_t stated_count = c.int_attr("num", 0);
  Value* x = first(c);
  const int64_t axis = normalize_axis(axis_of(c), x->rank());
  Value* parts = tensor(c, given_name(c, {"indices_or_sections", "num_or_size_splits"}), DType::Int64);
  const size_t wanted = c.source().output_count();
  if (parts->rank() > 0 && is_tensorflow(c)) {
    const int64_t count = stated_count > 0 ? stated_count : length_of_list(parts, "sizes");
    return tensorflow::translate_node(c, "SplitV", {x, parts, c.integer(axis)}, wanted, {{"num_split", count}});
  }
  auto places = constant_ints(parts);
  require(places.has_value(), "its parts must be known when converting");
  if (parts->rank() == 0)
    return tensorflow::translate_node(c, "Split", {c.integer(axis), x}, wanted, {{"num_split", places->at(0)}});
  places->push_back(INT64_MAX);
  Values pieces;
  for (size_t i = 0; i < places->size(); ++i)
    pieces.push_back(c.slice(x, axis, i == 0 ? 0 : (*places)[i - 1], (*places)[i]));
  return pieces;
}

Outputs tile(Context& c) {
  Value* x = first(c);
  Value* counts = sizes(c, {"repeats", "multiples"});
  const int64_t length = length_of_list(counts, "repeats");
  if (length < x->rank()) counts = c.concat({c.ints(Ints(x->rank() - length, 1)), counts}, 0);
  return tf_op(c, "Tile", {with_rank(c, x, std::max(length, x->rank())), counts});
}

Outputs repeat(Context& c) {
  return repeat_each(c, is_given(c, "axis") ? first(c) : flattened(c, first(c)), sizes(c, {"repeats"}), axis_of(c));
}

/// The masks that Keras 3 records have None for the sizes that they keep.
Outputs broadcast_to(Context& c) {
  Value* x = first(c);
  if (is_tensorflow(c) || !length_of(c, "shape")) return c.op("Expand", {x, sizes(c, {"shape"})});
  const Strings names = items_of(c, "shape");
  Ints shape;
  for (const std::string& name : names) {
    require(is_given(c, name) || x->dim(std::ssize(shape) - std::ssize(names)) != 1, "its shape is not known");
    shape.push_back(c.int_attr(name, 1));
  }
  return c.op("Expand", {x, c.ints(shape)});
}

Outputs pad(Context& c) {
  Value* x = first(c);
  Value* pairs = tensor(c, given_name(c, {"pad_width", "paddings"}), DType::Int64);
  pairs = c.op("Expand", {pairs, c.ints({x->rank(), 2})});
  const std::string mode = lowercase(c.text_attr("mode", "constant"));
  const std::string name = given_name(c, {"constant_values", "1"});
  Value* filler = is_given(c, name) ? tensor(c, name, x->dtype()) : c.scalar_like(x, 0);
  if (mode == "constant") return tf_op(c, "PadV2", {x, pairs, filler});
  require(mode == "reflect" || mode == "symmetric", "the mode '{}' is not supported", mode);
  return tf_op(c, "MirrorPad", {x, pairs}, {{"mode", std::string(mode == "reflect" ? "REFLECT" : "SYMMETRIC")}});
}

Outputs flip(Context& c) {
  Value* x = first(c);
  return tf_op(c, "ReverseV2", {x, c.ints(is_given(c, "axis") ? integers(c, "axis") : all_axes(x))});
}

Outputs rotate(Context& c) {
  Value* x = first(c);
  const Ints axes = is_given(c, "axis") ? integers(c, "axis") : Ints{0};
  const Ints shifts = integers(c, "shift", axes.size());
  Value* y = is_given(c, "axis") ? x : flattened(c, x);
  for (size_t i = 0; i < axes.size(); ++i) y = roll(c, y, c.integer(shifts[i]), axes[i]);
  return is_given(c, "axis") ? y : reshape_to(c, y, c.shape_of(x));
}

template <bool is_upper>
Outputs triangle(Context& c) {
  Value* x = first(c);
  return triangle_of(c, x, c.integer(c.int_attr("k", 0)), is_upper);
}

template <OpName op>
Outputs move_blocks(Context& c) {
  return tf_op(c, op.view(), {first(c)},
               {{"block_size", c.int_attr("block_size")}, {"data_format", c.text_attr("data_format", "NHWC")}});
}

template <int filler>
Outputs filled(Context& c) {
  return c.fill(sizes(c, {"0"}), c.scalar(dtype_option(c, "dtype").value_or(DType::Float32), filler));
}

Outputs fill(Context& c) { return c.fill(sizes(c, {"0"}), promoted(c, {"value"})[0]); }

Outputs range(Context& c) {
  Strings names{"0"};
  for (const char* name : {"limit", "delta"}) {
    if (is_given(c, name)) names.emplace_back(name);
  }
  Values bounds = promoted(c, names);
  if (!is_given(c, "limit")) bounds.insert(bounds.begin(), c.scalar_like(bounds[0], 0));
  if (!is_given(c, "delta")) bounds.push_back(c.scalar_like(bounds[0], 1));
  const auto step = literal(c, "delta");
  require(!step || !is_float(step->dtype()) || is_float(bounds[0]->dtype()), "it mixes integers and floats");
  for (Value*& bound : bounds) bound = c.cast(bound, dtype_option(c, "dtype").value_or(bound->dtype()));
  return tf_op(c, "Range", bounds);
}

}  // namespace

Family array_operators() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"ops.BroadcastTo", broadcast_to},
      {"ops.Concatenate", concatenate_op},
      {"ops.ExpandDims", expand_dims},
      {"ops.Flip", flip},
      {"ops.Moveaxis", move_axes},
      {"ops.Pad", pad},
      {"ops.Ravel", ravel},
      {"ops.Repeat", repeat},
      {"ops.Reshape", reshape_op},
      {"ops.Roll", rotate},
      {"ops.Split", split},
      {"ops.Squeeze", squeeze},
      {"ops.Stack", stack},
      {"ops.Swapaxes", swap_axes},
      {"ops.Tile", tile},
      {"ops.Transpose", transpose},
      {"ops.Tril", triangle<false>},
      {"ops.Triu", triangle<true>},
      {"ops.Unstack", unstack},
      {"tf.broadcast_to", broadcast_to},
      {"tf.concat", concatenate_op},
      {"tf.depth_to_space", move_blocks<"DepthToSpace">},
      {"tf.expand_dims", expand_dims},
      {"tf.fill", fill},
      {"tf.ones", filled<1>},
      {"tf.pad", pad},
      {"tf.range", range},
      {"tf.repeat", repeat},
      {"tf.reshape", reshape_op},
      {"tf.reverse", flip},
      {"tf.roll", rotate},
      {"tf.shape", shape},
      {"tf.space_to_depth", move_blocks<"SpaceToDepth">},
      {"tf.split", split},
      {"tf.squeeze", squeeze},
      {"tf.stack", stack},
      {"tf.tile", tile},
      {"tf.transpose", transpose},
      {"tf.unstack", unstack},
      {"tf.zeros", filled<0>},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
