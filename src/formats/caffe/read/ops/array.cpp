// Layers that move elements without changing them.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "builder/tensors.hpp"
#include "formats/caffe/read/ops/families.hpp"

namespace netgraft::caffe {
namespace {

/// The reader makes inputs and constants of these layers' tops, so only one without any is left.
Outputs nothing(Layer& /*l*/) { return Values(); }

Outputs split(Layer& l) { return Values(l.top_count(), l.bottom()); }

/// `axis`, or what it was called before it could be negative.
int64_t axis_or(Layer& l, std::string_view old_name) {
  require(!l.has("axis") || !l.has(old_name), "it has both 'axis' and '{}'", old_name);
  return l.axis_param(l.has(old_name) ? old_name : "axis", 1);
}

Outputs concat(Layer& l) { return l.concat(l.bottoms(), axis_or(l, "concat_dim")); }

Outputs slice(Layer& l) {
  const int64_t axis = axis_or(l, "slice_dim");
  const auto parts = static_cast<int64_t>(l.top_count());
  const auto size = l.bottom()->dim(axis).constant();
  const Ints points = l.ints_param("slice_point");
  if (points.empty()) {
    require(size.value_or(0) % parts == 0, "a size of {} can't be cut into {} equal tops", size.value_or(0), parts);
    return l.split_evenly(l.bottom(), axis, parts);
  }
  require(std::ssize(points) == parts - 1, "it has {} slice points for {} tops", points.size(), parts);
  Ints sizes;
  Values tops;
  for (int64_t i = 0; i < parts; ++i) {
    const int64_t start = i == 0 ? 0 : points[i - 1];
    const int64_t end = i + 1 < parts ? points[i] : size.value_or(INT64_MAX);
    require(start < end || (start == end && i + 1 == parts), "its slice points {} should rise, within its bottom's {}",
            points, to_string(l.bottom()->shape()));
    sizes.push_back(end - start);
    if (!size) tops.push_back(l.slice(l.bottom(), axis, start, end));
  }
  return size ? l.split(l.bottom(), axis, sizes) : tops;
}

/// X2Paddle's: one part of a Slice.
Outputs select(Layer& l) {
  const Ints points = l.ints_param("slice_point");
  require((points.size() == 1 || (points.size() == 2 && points[0] < points[1])) && points[0] >= 0,
          "its slice points should be a start, and perhaps an end after it, not {}", points);
  return l.slice(l.bottom(), l.axis_param("axis", 1), points[0], points.size() == 2 ? points[1] : INT64_MAX);
}

Outputs crop(Layer& l) {
  Value* x = l.bottom();
  Value* model = l.bottom(1);
  const Ints axes = axis_range(l.axis_param("axis", 2), x->rank());
  Ints offsets = l.ints_param("offset");
  if (offsets.size() <= 1) offsets = Ints(axes.size(), offsets.empty() ? 0 : offsets[0]);
  require(offsets.size() == axes.size(), "it has {} offsets for {} axes", offsets.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    require(offsets[i] >= 0 && (x->dim(axes[i]) - offsets[i] - model->dim(axes[i])).constant().value_or(0) >= 0,
            "shape {} at offsets {} doesn't lie within {}", to_string(model->shape()), offsets, to_string(x->shape()));
  }
  return l.op("Slice", {x, l.ints(offsets), l.add(l.sizes_of(model, axes), l.ints(offsets)), l.ints(axes)});
}

/// Replaces the axes from `first` to before `last` with `sizes`, in which 0 and -1 mean what they do in ONNX.
Value* replace_axes(Layer& l, Value* x, int64_t first, int64_t last, Ints sizes) {
  sizes.insert(sizes.begin(), first, 0);
  if (last == x->rank()) return l.reshape(x, sizes);
  return l.op("Reshape", {x, l.concat({l.ints(sizes), l.sizes_of(x, axis_range(last, x->rank()))}, 0)});
}

Outputs flatten(Layer& l) {
  Value* x = l.bottom();
  const int64_t first = l.axis_param("axis", 1);
  const int64_t last = l.axis_param("end_axis", -1) + 1;
  if (first == 1 && last == x->rank()) return l.as_matrix(x, 1);
  return replace_axes(l, x, first, last, {product(sizes_between(x, first, last)).constant().value_or(-1)});
}

Outputs reshape(Layer& l) {
  const int64_t rank = l.bottom()->rank();
  const int64_t axis = l.int_param("axis", 0);
  const int64_t count = l.int_param("num_axes", -1);
  const int64_t first = axis < 0 ? rank + axis + 1 : axis;
  const int64_t last = count == -1 ? rank : first + count;
  require(0 <= first && first <= last && last <= rank, "axis {} and num_axes {} don't fit its bottom of shape {}", axis,
          count, to_string(l.bottom()->shape()));
  const Ints sizes = l.ints_param("shape_dim");
  require(std::ranges::count(sizes, -1) <= 1 && std::ranges::all_of(sizes, [](int64_t size) { return size >= -1; }),
          "{} is not a possible shape", sizes);
  return replace_axes(l, l.bottom(), first, last, sizes);
}

Outputs tile(Layer& l) {
  Ints repeats(l.bottom()->rank(), 1);
  repeats[l.axis_param("axis", 1)] = l.positive_param("tiles");
  return l.op("Tile", {l.bottom(), l.ints(repeats)});
}

/// The axes that the order leaves out follow those that it names.
Outputs permute(Layer& l) {
  Ints order = l.ints_param("order");
  for (int64_t axis = 0; axis < l.bottom()->rank(); ++axis) {
    if (!std::ranges::contains(order, axis)) order.push_back(axis);
  }
  return l.transpose(l.bottom(), order);
}

Outputs shuffle_channels(Layer& l) {
  Value* x = l.bottom();
  const int64_t groups = l.positive_param("group", 1);
  const auto channels = x->dim(1).constant();
  require(channels.value_or(0) % groups == 0, "{} groups don't divide its {} channels", groups, x->dim(1));
  return netgraft::shuffle_channels(l, x, groups);
}

/// YOLOv2's. Darknet's kernel takes its input's sizes for those of the deep side in either direction, so going from
/// space to depth it sees the same memory in another shape.
Outputs reorganize(Layer& l) {
  Value* x = l.image();
  const int64_t stride = l.positive_param("stride");
  const bool reverse = l.flag("reverse");
  const auto divides = [&](int64_t axis, int64_t by) { return x->dim(axis).constant().value_or(0) % by == 0; };
  require(divides(1, stride * stride) && (reverse || (divides(2, stride) && divides(3, stride))),
          "a stride of {} doesn't divide its bottom of shape {}", stride, to_string(x->shape()));
  if (reverse) return l.op("DepthToSpace", {x}, {{"blocksize", stride}});
  Value* depth = l.ints({1, stride * stride, 1, 1});
  Value* space = l.ints({1, 1, stride, stride});
  Value* sizes = l.sizes_of(x, {0, 1, 2, 3});
  Value* moved = l.op("SpaceToDepth", {l.reshape(x, l.mul(l.div(sizes, depth), space))}, {{"blocksize", stride}});
  return l.reshape(moved, l.div(l.mul(sizes, depth), space));
}

Outputs batch_reindex(Layer& l) {
  require(l.bottom(1)->rank() == 1, "its indices have shape {}, but need one axis", to_string(l.bottom(1)->shape()));
  return l.gather(l.bottom(), l.cast(l.bottom(1), DType::Int64));
}

/// The last bottom says which items of the others to keep.
Outputs filter(Layer& l) {
  Value* selector = l.bottoms().back();
  Value* keep = l.cast(l.squeeze(selector, axis_range(1, selector->rank())), DType::Bool);
  Values tops;
  for (size_t i = 0; i + 1 < l.bottoms().size(); ++i)
    tops.push_back(l.op("Compress", {l.bottom(i), keep}, {{"axis", 0}}));
  return tops;
}

/// waifu2x's. It takes `crop_size` elements off both ends of each axis.
Outputs crop_center(Layer& l) {
  Value* x = l.bottom();
  const Ints margins = l.ints_param("crop_size");
  require(std::ssize(margins) == x->rank(), "it has {} crop sizes for {} axes", margins.size(), x->rank());
  std::vector<SliceRange> ranges;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const int64_t margin = margins[axis];
    require(margin >= 0 && margin <= INT32_MAX && (x->dim(axis) - (2 * margin)).constant().value_or(1) > 0,
            "it crops all of shape {}", to_string(x->shape()));
    if (margin > 0) ranges.push_back({axis, margin, -margin});
  }
  return l.slice(x, ranges);
}

}  // namespace

Family array_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"BatchReindex", layer<batch_reindex, 2>},
      {"Concat", layer<concat, 1, kAnyNumber>},
      {"Crop", layer<crop, 2>},
      {"DummyData", layer<nothing, 0>},
      {"Filter", layer<filter, 2, kAnyNumber>},
      {"Flatten", layer<flatten>},
      {"Input", layer<nothing, 0>},
      {"MemoryData", layer<nothing, 0>},
      {"Permute", layer<permute>},
      {"Reorg", layer<reorganize>},
      {"Reshape", layer<reshape>},
      {"Select", layer<select>},
      {"ShuffleChannel", layer<shuffle_channels>},
      {"Silence", layer<nothing, 1, kAnyNumber>},
      {"Slice", layer<slice>},
      {"Split", layer<split>},
      {"Tile", layer<tile>},
      {"CropCenter", layer<crop_center>},
  });
  return kTranslators;
}

}  // namespace netgraft::caffe
