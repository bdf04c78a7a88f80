// Poolings: ceil_mode becomes padding at the end, and a dilated window becomes strided slices.
#include <algorithm>
#include <array>
#include <cmath>

#include "passes/opset/tools.hpp"
#include "platform/error.hpp"

namespace netgraft::opset {
namespace {

bool is_all(const Ints& values, int64_t wanted) { return std::ranges::count(values, wanted) == std::ssize(values); }

Window stated_window(const Node& node) {
  const auto window = window_of(node);
  require(window.has_value(), "attribute 'kernel_shape' is missing");
  return *window;
}

/// With auto_pad worked out.
Window explicit_window(const Node& node) {
  Window window = stated_window(node);
  if (window.pads_automatically()) {
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      const int64_t stride = window.strides[axis];
      const auto size = stride == 1 ? 1 : node.required_input(0)->dim(axis + 2).constant();
      require(size.has_value(),
              "its padding depends on dimensions that must be known when converting; give them with --input-shapes");
      const int64_t total = std::max<int64_t>(window.extent(axis) - 1 - ((*size + stride - 1) % stride), 0);
      window.pads[axis] = window.auto_pad == "SAME_UPPER" ? total / 2 : total - (total / 2);
      window.pads[window.rank() + axis] = total - window.pads[axis];
    }
  }
  return window;
}

/// What ceil_mode adds to the padding, as begins and ends. No window starts in the padding.
Ints overhang(const Node& node, const Window& window) {
  Ints extra(2 * window.rank(), 0);
  if (!node.attributes.flag("ceil_mode") || window.pads_automatically()) return extra;
  const Value* x = node.required_input(0);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t end = window.pads[window.rank() + axis];
    const int64_t room = std::max<int64_t>(window.extent(axis) - 1 - end, 0);
    int64_t& added = extra[window.rank() + axis];
    added = std::min(stride - 1, room);
    if (!x->has_rank()) continue;
    if (const auto needed =
            floor_mod(window.extent(axis) - window.pads[axis] - end - x->dim(axis + 2), stride).constant()) {
      added = *needed <= room ? *needed : 0;
    }
  }
  return extra;
}

Ints summed(Ints left, const Ints& right) {
  for (size_t i = 0; i < left.size(); ++i) left[i] += right[i];
  return left;
}

Value* pad_spatial(Builder& b, Value* x, Ints pads, double value) {
  const auto rank = static_cast<ptrdiff_t>(pads.size() / 2);
  pads.insert(pads.begin() + rank, 2, 0);
  pads.insert(pads.begin(), 2, 0);
  return b.pad(x, pads, "constant", value != 0 ? number(b, x, value) : nullptr);
}

/// Sum or Max over the windows of a tensor that is already padded, one axis after another.
Value* combine_taps(Builder& b, std::string_view op, Value* x, const Window& window) {
  constexpr int64_t kMostTaps = 4096;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    require(window.kernel[axis] <= kMostTaps, "a kernel of {} is too long to be written out", window.kernel[axis]);
    Values taps;
    for (int64_t offset = 0; offset < window.extent(axis); offset += window.dilations[axis]) {
      const int64_t behind = window.extent(axis) - 1 - offset;
      taps.push_back(b.slice(
          x, {{static_cast<int64_t>(axis) + 2, offset, behind == 0 ? INT64_MAX : -behind, window.strides[axis]}}));
    }
    x = taps.size() == 1 ? taps[0] : b.op(op, taps);
  }
  return x;
}

Value* average_by_slices(Builder& b, const Node& node, Value* x, const Window& window, const Ints& extra) {
  Value* sums = combine_taps(b, "Sum", pad_spatial(b, x, summed(window.pads, extra), 0), window);
  const bool counts_pads = node.attributes.flag("count_include_pad");
  if (is_all(extra, 0) && (counts_pads || is_all(window.pads, 0))) {
    return b.div(sums, number(b, x, static_cast<double>(element_count(window.kernel))));
  }
  Value* ones = b.fill(b.concat({b.ints({1, 1}), b.sizes_of(x, axis_range(2, std::ssize(window.kernel) + 2))}, 0),
                       number(b, x, 1));
  Value* counted = pad_spatial(b, pad_spatial(b, ones, window.pads, counts_pads ? 1 : 0), extra, 0);
  return b.div(sums, combine_taps(b, "Sum", counted, window));
}

void pool_by_slices(Node& node, Crossing& b) {
  require(!is_wanted(node, 1), "it can't report indices for such a window");
  const Window window = explicit_window(node);
  const Ints extra = overhang(node, window);
  Value* x = b.cast(node.required_input(0), working_dtype(node.input(0)));
  Value* y = nullptr;
  if (node.op == "MaxPool") {
    y = combine_taps(b, "Max", pad_spatial(b, x, summed(window.pads, extra), -HUGE_VAL), window);
  } else if (node.op == "AveragePool") {
    y = average_by_slices(b, node, x, window, extra);
  } else {
    const auto p = static_cast<double>(node.attributes.integer("p", 2));
    Value* powers = b.op("Pow", {b.op("Abs", {x}), number(b, x, p)});
    Value* sums = combine_taps(b, "Sum", pad_spatial(b, powers, summed(window.pads, extra), 0), window);
    y = b.op("Pow", {sums, number(b, x, 1 / p)});
  }
  b.replace(b.cast(y, node.input(0)->dtype()));
}

void without_ceil_mode(Node& node, Crossing& b) {
  Window window = stated_window(node);
  const Ints extra = overhang(node, window);
  if (!is_all(extra, 0)) {
    // Runtimes refuse padding that is as wide as a dilated kernel has taps.
    if (!is_all(window.dilations, 1)) {
      pool_by_slices(node, b);
      return;
    }
    // The declared padding counts in the average, and the overhang doesn't.
    if (node.attributes.flag("count_include_pad")) {
      node.set_input(0, pad_spatial(b, node.input(0), window.pads, 0));
      std::ranges::fill(window.pads, 0);
      node.attributes.erase("count_include_pad");
    }
    node.attributes.set({"pads", summed(window.pads, extra)});
    node.attributes.erase("auto_pad");
  }
  node.attributes.erase("ceil_mode");
}

void without_dilations(Node& node, Crossing& b) {
  if (!is_all(stated_window(node).dilations, 1)) {
    pool_by_slices(node, b);
  } else {
    node.attributes.erase("dilations");
  }
}

void without_dilations_or_ceil_mode(Node& node, Crossing& b) {
  without_dilations(node, b);
  if (!node.is_erased()) without_ceil_mode(node, b);
}

/// Before opset 19 ONNX Runtime counts the overhang as padding.
void average_before_dilations(Node& node, Crossing& b) {
  without_dilations(node, b);
  if (!node.is_erased() && node.attributes.flag("count_include_pad")) without_ceil_mode(node, b);
}

/// So that it goes on counting, it becomes padding.
void average_with_overhang_as_padding(Node& node, Crossing& /*b*/) {
  if (!node.attributes.flag("ceil_mode") || !node.attributes.flag("count_include_pad")) return;
  const Window window = stated_window(node);
  const Ints extra = overhang(node, window);
  if (is_all(extra, 0)) return;
  node.attributes.set({"pads", summed(window.pads, extra)});
  node.attributes.erase("auto_pad");
  node.attributes.erase("ceil_mode");
}

/// Before opset 22 the definition had one more window where that would start in the padding, and runtimes disagree.
void without_window_in_padding(Node& node, Crossing& b) {
  if (!node.attributes.flag("ceil_mode")) return;
  const Window window = stated_window(node);
  const Value* x = node.required_input(0);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t end = window.pads[window.rank() + axis];
    const Dim size = x->has_rank() ? x->dim(axis + 2) : Dim::unknown();
    const int64_t stride = window.strides[axis];
    const Dim needed = floor_mod(window.extent(axis) - window.pads[axis] - end - size, stride);
    if (end + needed.constant().value_or(stride - 1) >= window.extent(axis)) {
      without_ceil_mode(node, b);
      return;
    }
  }
}

void max_pool_without_indices(Node& node, Crossing& /*b*/) {
  require(!is_wanted(node, 1), "it can't report indices");
  if (node.output_count() > 1) node.erase_output(1);
  node.attributes.erase("storage_order");
}

}  // namespace

std::span<const Step> pooling_steps() {
  static constexpr auto kSteps = std::to_array<Step>({
      {8, "MaxPool", max_pool_without_indices},
      {10, "AveragePool", without_ceil_mode},
      {10, "MaxPool", without_dilations_or_ceil_mode},
      {18, "LpPool", without_dilations_or_ceil_mode},
      {19, "AveragePool", average_before_dilations, average_with_overhang_as_padding},
      {22, "AveragePool LpPool MaxPool", without_window_in_padding},
  });
  return kSteps;
}

}  // namespace netgraft::opset
