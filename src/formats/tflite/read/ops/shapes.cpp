// Operators that reshape, cut, join and pad.
#include <array>

#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "formats/tflite/read/ops/call.hpp"

namespace netgraft::tflite {
namespace {

Outputs reshape(Call& call) {
  Context& c = call.c;
  Ints stated = c.ints_attr("new_shape", {});
  const Value* operand = c.optional_input(1);
  // As the kernel chooses. The first converters wrote [0] for a scalar.
  if (operand != nullptr && operand->dtype() == DType::Int32 && (!operand->has_rank() || operand->rank() == 1))
    return call.tf("Reshape", {call.real(0), c.input(1)});
  if (stated == Ints{0}) stated.clear();
  return call.tf("Reshape", {call.real(0), c.ints(stated)});
}

Outputs concatenation(Call& call) { return call.clamped(call.c.concat(call.reals(), call.c.int_attr("axis", 0))); }

Outputs pack(Call& call) {
  call.c.ignore("count");  // That of its operands.
  return as_tf<"Pack", "axis">(call);
}

Outputs unpack(Call& call) {
  return call.tf_n("Unpack", call.reals(),
                   {{"axis", call.c.int_attr("axis", 0)}, {"num", call.c.int_attr("count", 0)}});
}

template <OpName op>
Outputs split(Call& call) {
  Values operands = call.reals();
  Value*& axis = operands.at(op.view() == "Split" ? 0 : operands.size() - 1);
  require(axis != nullptr, "its axis is missing");
  axis = as_scalar(call.c, axis);
  return call.tf_n(op.view(), operands, {{"num_split", call.c.source().output_count()}});
}

Outputs expand_dims(Call& call) { return call.tf("ExpandDims", {call.real(0), as_scalar(call.c, call.c.input(1))}); }

Outputs pad(Call& call) {
  Values operands{call.real(0), call.c.input(1)};
  if (call.has(2)) operands.push_back(as_scalar(call.c, call.real(2)));
  return call.tf(call.has(2) ? "PadV2" : "Pad", operands);
}

Outputs mirror_pad(Call& call) {
  const int64_t mode = call.c.int_attr("mode", 0);
  require(mode == 0 || mode == 1, "its mode {} is unknown", mode);
  return call.tf("MirrorPad", call.reals(), {{"mode", std::string(mode == 0 ? "REFLECT" : "SYMMETRIC")}});
}

Outputs strided_slice(Call& call) {
  Context& c = call.c;
  Values operands{call.real(0), c.input(1), c.input(2), c.input(3)};
  if (c.flag("offset")) operands[2] = c.add(operands[1], operands[2]);
  return call.tf("StridedSlice", operands,
                 call.options({"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}));
}

Outputs reverse_sequence(Call& call) {
  return call.tf("ReverseSequence", call.reals(),
                 {{"seq_dim", call.c.int_attr("seq_dim", 0)}, {"batch_dim", call.c.int_attr("batch_dim", 0)}});
}

Outputs shape(Context& c) { return c.cast(c.shape_of(c.input(0)), Call(c).output_type()); }
Outputs rank(Context& c) { return c.cast(rank_of(c, c.input(0)), DType::Int32); }

Value* with_update(Builder& b, Value* x, Value* update, Value* starts, int64_t axis) {
  while (axis < x->rank() && x->dim(axis) == update->dim(axis)) ++axis;
  if (axis == x->rank()) return update;
  Value* length = b.sizes_of(update, {axis});
  // A start is moved so that the update fits.
  Value* start =
      b.op("Max", {b.op("Min", {list_item(b, starts, axis), b.sub(b.sizes_of(x, {axis}), length)}), b.ints({0})});
  Value* end = b.add(start, length);
  const auto part = [&](Value* from, Value* to) { return b.op("Slice", {x, from, to, b.ints({axis})}); };
  return b.concat({part(b.ints({0}), start), with_update(b, part(start, end), update, starts, axis + 1),
                   part(end, b.ints({INT64_MAX}))},
                  axis);
}

Outputs dynamic_update_slice(Call& call) {
  const Values operands{call.real(0), call.real(1)};
  require(operands[0]->rank() == operands[1]->rank(), "its update has another rank");
  return with_update(call.c, operands[0], operands[1], flattened(call.c, call.c.input(2)), 0);
}

}  // namespace

Family shape_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"BATCH_TO_SPACE_ND", moving<as_tf<"BatchToSpaceND">>},
      {"BROADCAST_ARGS", on_reals<as_tf<"BroadcastArgs">>},
      {"BROADCAST_TO", moving<as_tf<"BroadcastTo">>},
      {"CONCATENATION", on_reals<concatenation>},
      {"DEPTH_TO_SPACE", moving<as_tf<"DepthToSpace", "block_size">>},
      {"DYNAMIC_UPDATE_SLICE", moving<dynamic_update_slice>},
      {"EXPAND_DIMS", moving<expand_dims>},
      {"FILL", moving<as_tf<"Fill">, 1>},
      {"MATRIX_DIAG", moving<as_tf<"MatrixDiag">>},
      {"MATRIX_SET_DIAG", moving<as_tf<"MatrixSetDiag">>},
      {"MIRROR_PAD", moving<mirror_pad>},
      {"PACK", moving<pack>},
      {"PAD", moving<pad>},
      {"PADV2", moving<pad>},
      {"RANGE", on_reals<as_tf<"Range">>},
      {"RANK", rank},
      {"RESHAPE", moving<reshape>},
      {"REVERSE_SEQUENCE", moving<reverse_sequence>},
      {"REVERSE_V2", moving<as_tf<"ReverseV2">>},
      {"SHAPE", shape},
      {"SLICE", moving<as_tf<"Slice">>},
      {"SPACE_TO_BATCH_ND", moving<as_tf<"SpaceToBatchND">>},
      {"SPACE_TO_DEPTH", moving<as_tf<"SpaceToDepth", "block_size">>},
      {"SPLIT", moving<split<"Split">, 1>},
      {"SPLIT_V", moving<split<"SplitV">>},
      {"SQUEEZE", moving<as_tf<"Squeeze", "squeeze_dims">>},
      {"STRIDED_SLICE", moving<strided_slice>},
      {"TILE", moving<as_tf<"Tile">>},
      {"TRANSPOSE", moving<as_tf<"Transpose">>},
      {"UNPACK", moving<unpack>},
      {"ZEROS_LIKE", on_reals<as_tf<"ZerosLike">>},
  });
  return kTranslators;
}

}  // namespace netgraft::tflite
