// Layers that move elements. Their shapes and axes leave out the batch.
#include <algorithm>
#include <array>

#include "builder/indexing.hpp"
#include "formats/keras/read/ops/families.hpp"

namespace netgraft::keras {
namespace {

Outputs flatten(Context& c) {
  Value* x = input(c);
  if (Format(c, 0).channels_first) x = c.channels_last(x);
  require(x->rank() > 0, "its input is a scalar");
  return merge_axes(c, x, 1, x->rank());
}

Outputs reshape(Context& c) {
  Value* x = input(c);
  return reshape_to(c, x, c.concat({c.sizes_of(x, {0}), c.ints(integers(c, "target_shape"))}, 0));
}

Outputs permute(Context& c) {
  Value* x = input(c);
  Ints order = integers(c, "dims");
  order.insert(order.begin(), 0);
  require(std::ranges::is_permutation(order, axis_range(0, x->rank())), "its dims don't fit rank {}", x->rank());
  return c.transpose(x, order);
}

Outputs repeat_vector(Context& c) {
  Value* x = Format(c, 0).checked(input(c));
  return c.op("Expand", {c.unsqueeze(x, {1}), c.ints({1, c.int_attr("n"), 1})});
}

/// A pair for each spatial axis, from one number, one for each axis, or pairs.
Ints pairs_of(Context& c, const std::string& name, int64_t rank) {
  Ints pairs = integers(c, name);
  if (std::ssize(pairs) == 1) pairs.resize(rank, pairs[0]);
  if (std::ssize(pairs) == rank) {
    for (int64_t axis = rank - 1; axis >= 0; --axis) pairs.insert(pairs.begin() + axis, Ints(pairs)[axis]);
  }
  require(std::ssize(pairs) == 2 * rank && std::ranges::min(pairs) >= 0, "its {} is not valid", name);
  return pairs;
}

Outputs zero_padding(Context& c) {
  const Format format(c, spatial_rank(c));
  const Ints pairs = pairs_of(c, "padding", format.rank);
  const int64_t rank = format.rank + 2;
  Ints pads(2 * rank, 0);
  for (size_t i = 0; i < pairs.size(); ++i) pads[(i % 2 * rank) + format.spatial_axes()[i / 2]] = pairs[i];
  return c.pad(format.checked(input(c)), pads);
}

Outputs cropping(Context& c) {
  const Format format(c, spatial_rank(c));
  const Ints pairs = pairs_of(c, "cropping", format.rank);
  std::vector<SliceRange> ranges;
  for (int64_t i = 0; i < format.rank; ++i) {
    const int64_t end = pairs[(2 * i) + 1];
    if (pairs[2 * i] > 0 || end > 0)
      ranges.push_back({format.spatial_axes()[i], pairs[2 * i], end > 0 ? -end : INT64_MAX});
  }
  return c.slice(format.checked(input(c)), ranges);
}

}  // namespace

Family reshaping_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"Cropping1D", cropping},
      {"Cropping2D", cropping},
      {"Cropping3D", cropping},
      {"Flatten", flatten},
      {"Permute", permute},
      {"RepeatVector", repeat_vector},
      {"Reshape", reshape},
      {"ZeroPadding1D", zero_padding},
      {"ZeroPadding2D", zero_padding},
      {"ZeroPadding3D", zero_padding},
  });
  return kTranslators;
}

}  // namespace netgraft::keras
