#include "builder/pooling.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "builder/arithmetic.hpp"
#include "builder/indexing.hpp"
#include "builder/tensors.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

/// The windows of adaptive pooling along one axis. Window i reaches from floor(i * size / count) to before
/// ceil((i + 1) * size / count), so they may overlap and differ in length.
struct Bins {
  Bins(Builder& b, Value* size, Value* parts) {
    Value* divisor = b.op("Max", {parts, b.integer(1)});
    const auto divided_up = [&](Value* x) { return b.div(b.add(x, b.sub(divisor, b.integer(1))), divisor); };
    Value* scaled = b.mul(positions(b, parts, 1), size);
    Value* starts = b.div(scaled, divisor);
    Value* ends = divided_up(b.add(scaled, size));
    Value* reached = b.add(starts, positions(b, b.add(divided_up(size), b.integer(1))));
    is_inside = b.op("Less", {reached, ends});
    members = b.where(is_inside, reached, starts);
    lengths = b.squeeze(b.sub(ends, starts), {1});
  }

  /// [count, longest]. A short window repeats its first member.
  Value* members;
  Value* is_inside;
  Value* lengths;
};

Value* adaptive_average(Builder& b, Value* x, Value* counts) {
  for (const int64_t axis : spatial_axes(x)) {
    Value* count = b.gather(counts, b.integer(axis - 2));
    if (elements_of(count) == Shape{x->dim(axis)}) continue;
    const Bins bins(b, size_of(b, x, axis), count);
    const int64_t later = x->rank() - axis - 1;
    Value* is_inside = b.unsqueeze(bins.is_inside, axis_range(2, 2 + later));
    Value* members = b.gather(x, bins.members, axis);
    Value* sums = b.reduce("ReduceSum", b.where(is_inside, members, b.scalar_like(x, 0)), {axis + 1}, false);
    x = b.div(sums, b.unsqueeze(b.cast(bins.lengths, x->dtype()), axis_range(1, 1 + later)));
  }
  return x;
}

Value* plane_size(Builder& b, Value* x) { return count_along(b, x, spatial_axes(x)); }

/// The maxima, and if `locates`, their places in the flattened plane. Going from the last axis finds the first of ties.
Values adaptive_maximum(Builder& b, Value* x, Value* counts, bool locates) {
  Value* places = nullptr;
  if (locates) {
    Value* plane = positions(b, plane_size(b, x));
    plane = b.reshape(plane, b.sizes_of(x, spatial_axes(x)));
    places = b.op("Expand", {plane, b.shape_of(x)});
  }
  for (int64_t axis = x->rank() - 1; axis >= 2; --axis) {
    const Bins bins(b, size_of(b, x, axis), b.gather(counts, b.integer(axis - 2)));
    Value* members = b.gather(x, bins.members, axis);
    x = b.reduce("ReduceMax", members, {axis + 1}, false);
    if (!locates) continue;
    Value* best = b.op("ArgMax", {members}, {{"axis", axis + 1}});
    places = b.op("GatherElements", {b.gather(places, bins.members, axis), best}, {{"axis", axis + 1}});
    places = b.squeeze(places, {axis + 1});
  }
  return {x, places};
}

/// The plain window that gives the same bins, if the sizes of `x` divide evenly.
std::optional<Window> even_bins(const Value* x, const Ints& counts) {
  Ints kernel;
  for (const int64_t axis : spatial_axes(x)) {
    const auto size = x->dim(axis).constant();
    if (!size || *size == 0 || *size % counts[axis - 2] != 0) return std::nullopt;
    kernel.push_back(*size / counts[axis - 2]);
  }
  Window window = plain_window(kernel);
  window.strides = kernel;
  return window;
}

Window without_padding(Window window) {
  std::ranges::fill(window.pads, 0);
  window.auto_pad = "NOTSET";
  return window;
}

/// Pads first, for a window that runtimes refuse. A window with nothing above `filler` has place -1.
Values padded_max_pool(Builder& b, Value* x, const Window& window, double filler, bool locates) {
  Value* padded = pad_for_window(b, x, window, 2, b.scalar_like(x, filler));
  Values found = max_pool_with_places(b, padded, without_padding(window), locates);
  if (!locates) return found;
  Value* plane = b.reshape(positions(b, plane_size(b, x)), b.sizes_of(x, spatial_axes(x)));
  Value* places = b.gather(flattened(b, pad_for_window(b, plane, window, 0)), found[1]);
  return {found[0], b.where(compare(b, "Greater", found[0], filler), places, b.integer(-1))};
}

}  // namespace

bool has_wide_padding(const Window& window) {
  for (size_t i = 0; i < window.pads.size(); ++i) {
    if (window.pads[i] >= window.kernel[i % window.rank()]) return true;
  }
  return false;
}

Values max_pool_with_places(Builder& b, Value* x, const Window& window, bool locates) {
  if (!locates) return {max_pool(b, x, window), nullptr};
  const auto portable = portable_window(x, window);
  if (!portable || has_wide_padding(*portable)) return padded_max_pool(b, x, window, -HUGE_VAL, true);
  // ONNX counts places from the start of the whole tensor.
  const Values found = b.op_n("MaxPool", {x}, 2, attributes_of(*portable));
  return {found[0], floor_modulo(b, found[1], plane_size(b, x))};
}

Values max_pool_from_lowest(Builder& b, Value* x, const Window& window, bool locates) {
  if (has_wide_padding(window)) return padded_max_pool(b, x, window, -FLT_MAX, locates);
  return max_pool_with_places(b, x, window, locates);
}

Value* sum_pool(Builder& b, Value* x, const Window& window) {
  Value* averages = average_pool(b, pad_for_window(b, x, window, 2), without_padding(window));
  return times(b, averages, static_cast<double>(element_count(window.kernel)));
}

Window with_ceiling(const Value* x, Window window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    require(stride > 0, "its strides should be positive");
    int64_t& end = window.pads[window.rank() + axis];
    const auto missing = floor_mod(window.extent(axis) - x->dim(2 + axis) - window.pads[axis] - end, stride).constant();
    const int64_t most = std::max<int64_t>(window.extent(axis) - 1 - end, 0);
    end += missing ? (*missing <= most ? *missing : 0) : std::min(stride - 1, most);
  }
  return window;
}

Value* average_with_padding(Builder& b, Value* x, Window window) {
  const size_t rank = window.rank();
  Window counted = window;
  bool is_portable = true;
  for (size_t axis = 0; axis < rank; ++axis) {
    counted.pads[rank + axis] = std::min(window.pads[axis], window.pads[rank + axis]);
    is_portable = is_portable && window.pads[axis] < window.kernel[axis];
  }
  if (counted.pads == Ints(2 * rank, 0)) return average_pool(b, x, window);
  if (is_portable && counted.pads == window.pads) {
    Attributes attributes = attributes_of(window);
    attributes.set({"count_include_pad", true});
    return b.op("AveragePool", {x}, attributes);
  }
  for (size_t i = 0; i < 2 * rank; ++i) window.pads[i] -= counted.pads[i];
  return average_pool(b, pad_for_window(b, x, counted, 2), window);
}

Values adaptive_pool(Builder& b, Value* x, Value* counts, bool averages, bool locates) {
  const auto known = constant_ints(counts);
  const size_t rank = spatial_axes(x).size();
  require(std::cmp_equal(length_of_list(counts, "sizes"), rank) && (!known || std::ranges::min(*known) > 0),
          "its output size doesn't fit shape {}", to_string(x->shape()));
  if (known == Ints(rank, 1) && !locates) return {b.op(averages ? "GlobalAveragePool" : "GlobalMaxPool", {x}), nullptr};
  const auto window = known ? even_bins(x, *known) : std::nullopt;
  if (averages) return {window ? average_pool(b, x, *window) : adaptive_average(b, x, counts), nullptr};
  return window ? max_pool_with_places(b, x, *window, locates) : adaptive_maximum(b, x, counts, locates);
}

Value* max_unpool(Builder& b, Value* x, Value* places, Value* sizes) {
  Value* planes = b.sizes_of(x, {0, 1});
  Value* area = b.reduce("ReduceProd", sizes, {0}, true);
  Value* zeros = b.fill(b.concat({planes, area}, 0), b.scalar_like(x, 0));
  const Values operands{zeros, merge_axes(b, b.cast(places, DType::Int64), 2, x->rank()),
                        merge_axes(b, x, 2, x->rank())};
  Value* filled = b.op("ScatterElements", operands, {{"axis", 2}});
  return reshape_to(b, filled, b.concat({planes, sizes}, 0));
}

Value* windows_along(Builder& b, Value* x, const Window& window, int64_t axis) {
  Value* stride = b.integer(window.strides[axis]);
  Value* room = b.sub(size_of(b, x, 2 + axis), b.integer(window.extent(axis) - window.strides[axis]));
  Value* starts = b.mul(positions(b, b.div(room, stride)), stride);
  Value* offsets = b.op("Mul", {positions(b, b.integer(window.kernel[axis]), 1), b.integer(window.dilations[axis])});
  return b.gather(x, b.add(offsets, starts), 2 + axis);
}

Value* patches_of(Builder& b, Value* x, const Window& window) {
  require(window.rank() == 2 && x->rank() == 4, "it takes images with two spatial axes");
  x = pad_for_window(b, x, window, 2);
  return windows_along(b, windows_along(b, x, window, 1), window, 0);
}

Value* image_to_columns(Builder& b, Value* x, const Window& window) {
  Value* columns = b.transpose(patches_of(b, x, window), {0, 1, 2, 4, 3, 5});
  return merge_axes(b, merge_axes(b, columns, 4, 6), 1, 4);
}

Value* columns_to_image(Builder& b, Value* columns, Value* sizes, const Window& window) {
  return b.op("Col2Im", {columns, sizes, b.ints(window.kernel)},
              {{"dilations", window.dilations}, {"pads", window.pads}, {"strides", window.strides}});
}

}  // namespace netgraft
