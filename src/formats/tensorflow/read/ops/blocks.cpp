// Operators that move blocks of pixels to the batch or the channels, and back.
#include <algorithm>
#include <array>

#include "builder/indexing.hpp"
#include "formats/tensorflow/read/ops/blocks.hpp"
#include "formats/tensorflow/read/ops/families.hpp"
#include "formats/tensorflow/read/ops/layers.hpp"

namespace netgraft::tensorflow {
namespace {

template <OpName op>
Outputs move_depth(Context& c) {
  const DataFormat format = data_format(c, 4);
  Value* x = format.to_onnx(c, exactly_as_float(c, c.input(0)));
  Value* y = c.op(op.view(), {x}, {{"blocksize", c.int_attr("block_size")}});
  return c.cast(format.from_onnx(c, y), c.input(0)->dtype());
}

/// The shape [block..., batch, rest...] that lists blocks first, and its transpose that has each block after its axis.
struct Interleaving {
  explicit Interleaving(const Ints& sizes) {
    for (const int64_t size : sizes) {
      if (size != 1) blocks.push_back(size);
    }
    int64_t next_block = 0;
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      permutation.push_back(std::ssize(blocks) + axis);
      if (sizes[axis] != 1) permutation.push_back(next_block++);
    }
    batch_factor.assign(sizes.size(), 1);
    batch_factor[0] = element_count(blocks);
  }
  Ints blocks;
  Ints permutation;
  Ints batch_factor;
};

Outputs space_to_batch(Context& c) {
  c.ignore("block_size");  // blocks_of() reads it.
  const Blocks blocks = blocks_of(c, c.source());
  const Interleaving order(blocks.sizes);
  Value* x = pad_or_crop(c, blocks.x, blocks.margins);
  if (order.blocks.empty()) return x;
  Value* coarse = c.div(c.shape_of(x), c.ints(blocks.sizes));
  x = reshape_to(c, x, c.gather(c.concat({c.ints(order.blocks), coarse}, 0), c.ints(order.permutation)));
  x = c.transpose(x, inverse_permutation(order.permutation));
  return reshape_to(c, x, c.mul(coarse, c.ints(order.batch_factor)));
}

Outputs batch_to_space(Context& c) {
  c.ignore("block_size");  // blocks_of() reads it.
  const Blocks blocks = blocks_of(c, c.source());
  if (Value* dilated = as_dilated_convolution(c, blocks)) return dilated;
  const Interleaving order(blocks.sizes);
  Value* x = blocks.x;
  if (!order.blocks.empty()) {
    Value* coarse = c.div(c.shape_of(x), c.ints(order.batch_factor));
    x = c.transpose(reshape_to(c, x, c.concat({c.ints(order.blocks), coarse}, 0)), order.permutation);
    x = reshape_to(c, x, c.mul(coarse, c.ints(blocks.sizes)));
  }
  return pad_or_crop(c, x, c.mul(blocks.margins, c.integer(-1)));
}

}  // namespace

Family block_ops() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"BatchToSpace", batch_to_space},
      {"BatchToSpaceND", batch_to_space},
      {"DepthToSpace", move_depth<"DepthToSpace">},
      {"SpaceToBatch", space_to_batch},
      {"SpaceToBatchND", space_to_batch},
      {"SpaceToDepth", move_depth<"SpaceToDepth">},
  });
  return kTranslators;
}

Blocks blocks_of(Context& c, const Node& node) {
  Value* x = c.lowered(node.required_input(0));
  const bool general = node.op.ends_with("ND");
  const auto sizes =
      general ? constant_ints(c.lowered(node.required_input(1))) : Ints(2, node.attributes.integer("block_size"));
  require(sizes.has_value(), "its block shape must be known when converting");
  const int64_t count = std::ssize(*sizes);
  require(count < x->rank() && std::ranges::all_of(
                                   *sizes, [](int64_t size) { return size > 0; }),
          "block shape {} doesn't fit shape {}", to_string(to_shape(*sizes)), to_string(x->shape()));
  Blocks blocks{.x = x, .sizes = Ints(x->rank(), 1)};
  std::ranges::copy(*sizes, blocks.sizes.begin() + 1);

  Ints order(2 * x->rank(), 2 * count);
  for (int64_t i = 0; i < 2 * count; ++i) order[(i % 2 * x->rank()) + 1 + (i / 2)] = i;
  Value* pairs = c.reshape(c.cast(c.lowered(node.required_input(general ? 2 : 1)), DType::Int64), {2 * count});
  blocks.margins = c.gather(c.concat({pairs, c.ints({0})}, 0), c.ints(order));
  return blocks;
}

Value* pad_or_crop(Builder& b, Value* x, Value* amounts) {
  auto pads = constant_ints(amounts);
  if (!pads) return b.op("Pad", {x, amounts});
  std::vector<SliceRange> crops;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const int64_t before = std::min<int64_t>((*pads)[axis], 0);
    const int64_t after = std::min<int64_t>((*pads)[x->rank() + axis], 0);
    if (before != 0 || after != 0) crops.push_back({axis, -before, after == 0 ? INT64_MAX : after});
  }
  for (int64_t& amount : *pads) amount = std::max<int64_t>(amount, 0);
  return b.slice(b.pad(x, *pads), crops);
}

}  // namespace netgraft::tensorflow
