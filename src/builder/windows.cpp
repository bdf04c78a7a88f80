#include "builder/windows.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "builder/tensors.hpp"
#include "platform/error.hpp"

namespace netgraft {
namespace {

bool all_equal(const Ints& values, int64_t wanted) { return values == Ints(values.size(), wanted); }

void check(const Window& window) {
  const size_t rank = window.rank();
  require(window.strides.size() == rank && window.dilations.size() == rank && window.pads.size() == 2 * rank,
          "its strides, dilations or padding don't fit a kernel of rank {}", rank);
  const auto within = [](const Ints& values, int64_t lowest) {
    return std::ranges::all_of(values, [&](int64_t value) { return value >= lowest && value <= INT32_MAX; });
  };
  require(within(window.kernel, 1) && within(window.strides, 1) && within(window.dilations, 1),
          "kernel {}, strides {} and dilations {} must all be positive", window.kernel, window.strides,
          window.dilations);
  require(within(window.pads, 0), "padding {} is out of range", window.pads);
  ensure(window.auto_pad != "SAME_LOWER", "SAME padding puts the odd element at the end");
}

Ints extents_of(const Window& window) {
  Ints extents;
  for (size_t axis = 0; axis < window.rank(); ++axis) extents.push_back(window.extent(axis));
  return extents;
}

/// Whether a stride steps over elements that no window covers.
bool leaves_gaps(const Window& window) {
  return !std::ranges::equal(extents_of(window), window.strides, std::greater_equal());
}

Window with_pads(Window window, Ints pads) {
  window.pads = std::move(pads);
  window.auto_pad = "NOTSET";
  return window;
}

Window unpadded(const Window& window) { return with_pads(window, Ints(2 * window.rank(), 0)); }

/// SAME padding depends only on the size modulo the stride, which may be known where the size is not.
std::optional<Ints> known_pads(const Value* x, const Window& window, int64_t first_axis) {
  check(window);
  if (!window.pads_automatically()) return window.pads;
  const int64_t rank = std::ssize(window.kernel);
  Ints pads(2 * rank, 0);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (window.extent(axis) == 1) continue;
    const auto after_last_start = floor_mod(x->dim(first_axis + axis) - 1, window.strides[axis]).constant();
    if (!after_last_start) return std::nullopt;
    const int64_t total = std::max<int64_t>(window.extent(axis) - 1 - *after_last_start, 0);
    pads[axis] = total / 2;
    pads[rank + axis] = total - pads[axis];
  }
  return pads;
}

/// By how much the windows that start at 0, stride, ... `last_start` reach past the end of `sizes`.
Value* overhang(Builder& b, const Window& window, Value* last_start, Value* sizes) {
  Value* excess = b.sub(b.add(last_start, b.ints(extents_of(window))), sizes);
  return leaves_gaps(window) ? b.op("Max", {excess, b.integer(0)}) : excess;
}

/// All the begins, then all the ends.
Values same_pads(Builder& b, Value* x, const Window& window, int64_t first_axis) {
  Value* sizes = b.sizes_of(x, axis_range(first_axis, first_axis + std::ssize(window.kernel)));
  Value* strides = b.ints(window.strides);
  Value* count = b.div(b.add(sizes, b.sub(strides, b.integer(1))), strides);
  Value* total = overhang(b, window, b.mul(b.sub(count, b.integer(1)), strides), sizes);
  Value* begins = b.div(total, b.integer(2));
  return {begins, b.sub(total, begins)};
}

/// ONNX Runtime refuses a pooling whose padding is as wide as its kernel.
std::optional<Window> portable_pooling(const Value* x, const Window& window) {
  auto portable = portable_window(x, window);
  if (portable) {
    for (size_t i = 0; i < portable->pads.size(); ++i) {
      if (portable->pads[i] >= window.kernel[i % window.rank()]) return std::nullopt;
    }
  }
  return portable;
}

Attributes convolution_attributes(const Window& window, int64_t groups) {
  Attributes attributes = attributes_of(window);
  if (groups != 1) attributes.set({"group", groups});
  return attributes;
}

/// How much longer than `sizes` the uncropped result of a transposed convolution is, if that is known.
std::optional<Ints> known_excess(const Value* x, const Window& window, const Value* sizes) {
  auto excess = elements_of(sizes);
  if (!excess) return std::nullopt;
  require(excess->size() == window.rank(), "{} sizes don't fit a kernel of rank {}", excess->size(), window.rank());
  for (int64_t axis = 0; axis < std::ssize(*excess); ++axis) {
    const Dim last_start = (x->dim(kFirstSpatialAxis + axis) - 1) * window.strides[axis];
    (*excess)[axis] = last_start + window.extent(axis) - (*excess)[axis];
  }
  return to_ints(*excess);
}

Attributes cropping_attributes(const Window& window, int64_t groups, const Ints& excess) {
  const size_t rank = window.rank();
  Ints pads(2 * rank);
  Ints extra(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const bool same = window.pads_automatically();
    const int64_t padding = same ? window.extent(axis) - 1 : window.pads[axis] + window.pads[rank + axis];
    require(excess[axis] <= padding && excess[axis] > padding - window.strides[axis],
            "the size of its result on spatial axis {} doesn't fit its input, stride and padding", axis);
    pads[axis] = same ? std::max<int64_t>(excess[axis], 0) / 2 : window.pads[axis];
    pads[rank + axis] = std::max<int64_t>(excess[axis] - pads[axis], 0);
    extra[axis] = std::max<int64_t>(pads[axis] - excess[axis], 0);
  }
  Attributes attributes = convolution_attributes(with_pads(window, pads), groups);
  if (!all_equal(extra, 0)) attributes.set({"output_padding", extra});
  return attributes;
}

}  // namespace

Window plain_window(const Ints& kernel) {
  const size_t rank = kernel.size();
  return {.kernel = kernel, .strides = Ints(rank, 1), .dilations = Ints(rank, 1), .pads = Ints(2 * rank, 0)};
}

Attributes attributes_of(const Window& window) {
  Attributes attributes{{"kernel_shape", window.kernel}};
  if (!all_equal(window.strides, 1)) attributes.set({"strides", window.strides});
  if (!all_equal(window.dilations, 1)) attributes.set({"dilations", window.dilations});
  if (window.pads_automatically()) {
    attributes.set({"auto_pad", window.auto_pad});
  } else if (!all_equal(window.pads, 0)) {
    attributes.set({"pads", window.pads});
  }
  return attributes;
}

std::optional<Window> portable_window(const Value* x, Window window) {
  if (auto pads = known_pads(x, window, kFirstSpatialAxis)) return with_pads(std::move(window), std::move(*pads));
  // Runtimes refuse auto_pad with a dilation, and some let it turn negative where windows leave gaps.
  if (!all_equal(window.dilations, 1) || leaves_gaps(window)) return std::nullopt;
  return window;
}

Value* pad_for_window(Builder& b, Value* x, const Window& window, int64_t first_axis, Value* value) {
  const auto pads = known_pads(x, window, first_axis);
  if (pads && all_equal(*pads, 0)) return x;
  const int64_t rank = std::ssize(window.kernel);
  const Values amounts = pads ? b.split(b.ints(*pads), 0, {rank, rank}) : same_pads(b, x, window, first_axis);
  Values parts;
  for (Value* side : amounts) {
    if (first_axis > 0) parts.push_back(b.ints(Ints(first_axis, 0)));
    parts.push_back(side);
    if (const int64_t rest = x->rank() - first_axis - rank; rest > 0) parts.push_back(b.ints(Ints(rest, 0)));
  }
  return b.op("Pad", {x, b.concat(parts, 0), value});
}

Value* convolve(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t groups) {
  const auto portable = portable_window(x, window);
  if (!portable) x = pad_for_window(b, x, window, kFirstSpatialAxis);
  return b.op("Conv", {x, weights, bias}, convolution_attributes(portable.value_or(unpadded(window)), groups));
}

Value* convolve_transposed(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t groups,
                           Value* sizes) {
  check(window);
  if (const auto excess = known_excess(x, window, sizes)) {
    return b.op("ConvTranspose", {x, weights, bias}, cropping_attributes(window, groups, *excess));
  }
  // Compute the largest result that can be asked for, and cut the wanted one out of it.
  const int64_t rank = std::ssize(window.kernel);
  const Ints axes = axis_range(kFirstSpatialAxis, kFirstSpatialAxis + rank);
  Attributes attributes = convolution_attributes(unpadded(window), groups);
  if (!window.pads_automatically() || leaves_gaps(window)) {
    Ints extra = window.strides;
    for (int64_t& amount : extra) --amount;
    attributes.set({"output_padding", extra});
  }
  Value* whole = b.op("ConvTranspose", {x, weights, bias}, attributes);
  Value* begins = b.ints(Ints(window.pads.begin(), window.pads.begin() + rank));
  if (window.pads_automatically()) {
    Value* last_start = b.mul(b.sub(b.sizes_of(x, axes), b.integer(1)), b.ints(window.strides));
    begins = b.div(overhang(b, window, last_start, sizes), b.integer(2));
  }
  return b.op("Slice", {whole, begins, b.add(begins, sizes), b.ints(axes)});
}

Value* convolve_transposed(Builder& b, Value* x, Value* weights, Value* bias, Window window, int64_t groups,
                           Ints extra) {
  const size_t rank = window.rank();
  // With a dilation `extra` may reach the stride, which runtimes get wrong. It then crops less, and pads the rest.
  const bool is_plain = std::ranges::equal(extra, window.strides, std::less());
  Ints zeros(2 * (rank + 2), 0);
  if (!is_plain) {
    for (size_t axis = 0; axis < rank; ++axis) {
      int64_t& end = window.pads[rank + axis];
      zeros[rank + 4 + axis] = std::max<int64_t>(extra[axis] - end, 0);
      end = std::max<int64_t>(end - std::exchange(extra[axis], 0), 0);
    }
  }
  Attributes attributes = attributes_of(window);
  attributes.set({"group", groups});
  if (extra != Ints(rank, 0)) attributes.set({"output_padding", extra});
  Value* y = b.pad(b.op("ConvTranspose", {x, weights, is_plain ? bias : nullptr}, attributes), zeros);
  return is_plain || bias == nullptr ? y : b.add(y, along_channels(b, bias, y));
}

Value* max_pool(Builder& b, Value* x, const Window& window) {
  if (const auto portable = portable_pooling(x, window)) return b.op("MaxPool", {x}, attributes_of(*portable));
  Value* lowest = b.scalar_like(x, -std::numeric_limits<double>::infinity());
  return b.op("MaxPool", {pad_for_window(b, x, window, kFirstSpatialAxis, lowest)}, attributes_of(unpadded(window)));
}

Value* average_pool(Builder& b, Value* x, const Window& window) {
  if (const auto portable = portable_pooling(x, window)) return b.op("AveragePool", {x}, attributes_of(*portable));
  const auto padded_average = [&](Value* image) {
    return b.op("AveragePool", {pad_for_window(b, image, window, kFirstSpatialAxis)}, attributes_of(unpadded(window)));
  };
  Value* plane = b.concat({b.ints({1, 1}), b.sizes_of(x, axis_range(kFirstSpatialAxis, x->rank()))}, 0);
  Value* share_inside = padded_average(b.fill(plane, b.scalar_like(x, 1)));
  return b.div(padded_average(x), share_inside);
}

Value* onnx_kernel(Builder& b, Value* kernel) {
  const int64_t rank = kernel->rank();
  Ints permutation = axis_range(0, rank - 2);
  permutation.insert(permutation.begin(), {rank - 1, rank - 2});
  return b.transpose(kernel, permutation);
}

}  // namespace netgraft
