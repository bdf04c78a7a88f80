// New tensors made of the elements of others: joined, repeated, rolled and padded.
#include <ranges>

#include "builder/matrices.hpp"
#include "builder/slicing.hpp"
#include "formats/torch/read/ops/families.hpp"

namespace netgraft::torch {
namespace {

/// Unlike in arithmetic, scalars count as much as the others.
Values in_one_type(Call& c) {
  Values parts = c.tensors("tensors");
  require(!parts.empty(), "there is nothing to join");
  const DType dtype = std::ranges::fold_left(parts | std::views::transform(&Value::dtype), DType::Undefined, promote);
  for (Value*& part : parts) part = c.cast(part, dtype);
  return parts;
}

Value* joined(Builder& b, Values parts, int64_t axis) {
  // A vector with no elements may be joined to anything.
  Value* first = parts[0];
  std::erase_if(parts, [](const Value* part) { return part->type.shape == Shape{0}; });
  return parts.empty() ? first : b.concat(parts, axis);
}

Result cat(Call& c) {
  const int64_t axis = c.int_arg("dim");
  const bool stacks = c.name() == "stack";
  if (c.arg(0).is_open_list()) {
    const Content& list = c.arg(0).cell->content;
    if (list.doubt.is(Kind::Failed)) fail("{}", list.doubt.cell->text);
    return c.op("ConcatFromSequence", {list.value}, {{"axis", axis}, {"new_axis", stacks}});
  }
  Values parts = in_one_type(c);
  for (Value*& part : parts) part = stacks ? c.unsqueeze(part, {axis}) : part;
  return joined(c, parts, axis);
}

template <int64_t rank, int64_t axis>
Result stack_along(Call& c) {
  Values parts = in_one_type(c);
  for (Value*& part : parts) {
    if (c.name() == "column_stack" && part->rank() == 1) part = c.unsqueeze(part, {1});
    part = with_rank(c, part, std::min<int64_t>(rank, 2));
    if (part->rank() < rank) part = c.unsqueeze(part, {2});
  }
  return joined(c, parts, rank == 1 && parts[0]->rank() == 1 ? 0 : axis);
}

Result repeat(Call& c) {
  Value* counts = c.sizes(c.has("repeats") ? "repeats" : "dims");
  const int64_t given = length_of_list(counts, "repeats");
  Value* x = with_rank(c, c.self(), given);
  if (x->rank() == 0) return x;
  return c.op("Tile", {x, given < x->rank() ? c.concat({c.ints(Ints(x->rank() - given, 1)), counts}, 0) : counts});
}

Result repeat_interleave(Call& c) {
  Value* counts = as_index_list(c, c.operand("repeats", DType::Int64));
  if (!c.has("self")) return c.cast(repeated_positions(c, counts), c.tensor("repeats")->dtype());
  return c.has("dim") ? repeat_each(c, c.self(), counts, c.int_arg("dim"))
                      : repeat_each(c, flattened(c, c.self()), counts, 0);
}

Result flip(Call& c) {
  return flipped(c, c.self(), c.has("dims") ? c.ints_arg("dims") : Ints{c.name() == "fliplr" ? 1 : 0});
}

Result rotate(Call& c) {
  const Ints axes = c.ints_arg("dims", 2);
  const int64_t turns = c.int_arg("k") & 3;
  if (turns % 2 == 0) return flipped(c, c.self(), turns == 2 ? axes : Ints());
  return swapped(c, flipped(c, c.self(), {axes[turns == 1 ? 1 : 0]}), axes[0], axes[1]);
}

Result roll_axes(Call& c) {
  const Ints axes = c.ints_arg("dims");
  Value* shifts = c.sizes("shifts");
  Value* x = axes.empty() ? flattened(c, c.self()) : c.self();
  for (int64_t i = 0; i < std::max<int64_t>(std::ssize(axes), 1); ++i)
    x = roll(c, x, c.gather(shifts, c.integer(i)), axes.empty() ? 0 : axes[i]);
  return axes.empty() ? reshape_to(c, x, c.shape_of(c.self())) : x;
}

/// Unlike Pad, PyTorch reflects and repeats elements that a negative amount crops.
Value* uncropped_sources(Builder& b, bool reflects, Value* size, Value* before, Value* after) {
  Value* places = b.op("Range", {b.op("Neg", {before}), b.add(size, after), b.integer(1)});
  Value* last = b.sub(size, b.integer(1));
  if (reflects) return b.sub(last, b.op("Abs", {b.sub(last, b.op("Abs", {places}))}));
  return b.op("Min", {b.op("Max", {places, b.integer(0)}), last});
}

/// PyTorch lists both sides of each axis, from the last axis on. A negative amount crops.
Result pad(Call& c) {
  Value* x = c.self();
  Value* amounts = c.sizes(c.has("pad") ? "pad" : "padding");
  const int64_t padded = length_of_list(amounts, "amounts") / 2;
  require(padded <= x->rank(), "it pads {} axes of shape {}", padded, to_string(x->shape()));
  const std::string mode = c.has("mode")                  ? c.text_arg("mode")
                           : c.name().starts_with("refl") ? "reflect"
                           : c.name().starts_with("repl") ? "replicate"
                                                          : "constant";
  Value* value = c.has("value") ? c.operand("value", x->dtype()) : nullptr;
  if (padded == 0) return x;
  if (mode != "constant" && (mode == "circular" || !is_non_negative(amounts))) {
    for (int64_t i = 0; i < padded; ++i) {
      const int64_t axis = x->rank() - 1 - i;
      Value* size = size_of(c, x, axis);
      Value* before = c.gather(amounts, c.integer(2 * i));
      Value* after = c.gather(amounts, c.integer((2 * i) + 1));
      x = c.gather(x,
                   mode == "circular" ? padding_sources(c, "wrap", size, before, after)
                                      : uncropped_sources(c, mode == "reflect", size, before, after),
                   axis);
    }
    return x;
  }
  require(mode == "constant" || mode == "reflect" || mode == "replicate", "the mode '{}' is not supported", mode);
  Ints order(2 * x->rank(), 2 * padded);
  for (int64_t i = 0; i < padded; ++i) {
    order[x->rank() - 1 - i] = 2 * i;
    order[(2 * x->rank()) - 1 - i] = (2 * i) + 1;
  }
  Value* pads = c.gather(c.concat({amounts, c.ints({0})}, 0), c.ints(order));
  const Values operands{widened(c, x), pads,
                        value != nullptr && constant_scalar(value) != 0 ? widened(c, value) : nullptr};
  return c.cast(c.op("Pad", operands,
                     mode == "constant" ? Attributes() : Attributes{{"mode", mode == "reflect" ? mode : "edge"}}),
                x->dtype());
}

/// Runs `work` on [N, C, H, W], whatever the number of leading axes.
Value* as_images(Builder& b, Value* x, const auto& work) { return in_one_batch(b, x, x->rank() - 3, work); }

Result pixel_shuffle(Call& c) {
  const Attributes attributes{{"blocksize", c.int_arg("upscale_factor")}, {"mode", std::string("CRD")}};
  return as_images(c, c.self(), [&](Value* x) {
    return c.cast(c.op("DepthToSpace", {c.cast(x, is_float(x->dtype()) ? x->dtype() : DType::Float64)}, attributes),
                  x->dtype());
  });
}

Result pixel_unshuffle(Call& c) {
  const int64_t factor = c.int_arg("downscale_factor");
  require(factor > 0, "its factor should be positive");
  return as_images(c, c.self(), [&](Value* x) {
    return merge_axes(c, c.transpose(split_axis(c, split_axis(c, x, 3, -1, factor), 2, -1, factor), {0, 1, 3, 5, 2, 4}),
                      1, 4);
  });
}

Result channel_shuffle(Call& c) { return shuffle_channels(c, c.self(), c.int_arg("groups")); }

Result meshgrid(Call& c) {
  Values vectors = c.tensors("tensors");
  for (Value*& vector : vectors) vector = flattened(c, vector);
  const bool swaps = c.has("indexing") && c.text_arg("indexing") == "xy" && vectors.size() > 1;
  if (swaps) std::swap(vectors[0], vectors[1]);
  Values grid = grid_of(c, vectors);
  if (swaps) std::swap(grid[0], grid[1]);
  if (c.name() == "cartesian_prod")
    return grid.size() == 1 ? grid[0] : merge_axes(c, stacked_last(c, grid), 0, std::ssize(grid));
  Data results;
  for (Value* x : grid) {
    results.push_back(c.machine.tensor(x));
    const Datum& source = c.arg(0).items()[results.size() - 1];
    Heap::relate(results.back().cell, root_of(source.cell));
  }
  return c.heap().list(results);
}

Result triangle(Call& c) {
  Value* x = c.self();
  return triangle_of(c, x, c.index("diagonal"), c.name() != "tril");
}

Result diag_embed(Call& c) {
  return embed_diagonal(c, c.self(), c.int_arg("offset"), c.int_arg("dim1"), c.int_arg("dim2"));
}

Result diag(Call& c) {
  const int64_t offset = c.arg(1).known_integer();
  return c.name() == "diag" && c.self()->rank() == 2 ? diagonal(c, c.self(), offset, 0, 1)
                                                     : embed_diagonal(c, flattened(c, c.self()), offset, 0, 1);
}

}  // namespace

Family rearranging_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"cat concat concatenate stack", "tensors, dim=0", cat, Role::Moves},
      {"hstack", "tensors", stack_along<1, 1>, Role::Moves},
      {"vstack row_stack", "tensors", stack_along<2, 0>, Role::Moves},
      {"dstack", "tensors", stack_along<3, 2>, Role::Moves},
      {"column_stack", "tensors", stack_along<2, 1>, Role::Moves},
      {"repeat", "self, repeats", repeat, Role::Moves},
      {"tile", "self, dims", repeat, Role::Moves},
      {"repeat_interleave", "self, repeats:X, dim=None, ~output_size=None", repeat_interleave, Role::Moves},
      {"repeat_interleave", "repeats, ~output_size=None", repeat_interleave},
      {"flip", "self, dims", flip, Role::Moves},
      {"fliplr flipud", "self", flip, Role::Moves},
      {"rot90", "self, k=1, dims=[0;1]", rotate},
      {"roll", "self, shifts, dims=[]", roll_axes, Role::Moves},
      {"pad", "self, pad, mode=constant, value=None", pad},
      {"constant_pad_nd", "self, pad, value=0", pad},
      {"reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d",
       "self, padding", pad, Role::Moves},
      {"pixel_shuffle", "self, upscale_factor", pixel_shuffle, Role::Moves},
      {"pixel_unshuffle", "self, downscale_factor", pixel_unshuffle, Role::Moves},
      {"channel_shuffle", "self, groups", channel_shuffle, Role::Moves},
      {"meshgrid cartesian_prod", "tensors, indexing=None", meshgrid},
      {"tril triu", "self, diagonal=0", triangle, Role::Moves},
      {"diag_embed", "self, offset=0, dim1=-2, dim2=-1", diag_embed, Role::Moves},
      {"diag", "self, diagonal=0", diag, Role::Moves},
      {"diagflat", "self, offset=0", diag, Role::Moves},
  });
  return kOperators;
}

}  // namespace netgraft::torch
