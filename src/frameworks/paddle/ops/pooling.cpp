#include <algorithm>

#include "frameworks/paddle/ops/families.hpp"
#include "frameworks/paddle/ops/layers.hpp"
#include "lowering/arithmetic.hpp"
#include "lowering/indexing.hpp"
#include "support/log.hpp"

namespace netgraft::paddle {
namespace {

/// Pads the ends so that ONNX, which rounds down, has as many windows as Paddle. ONNX's own ceil_mode would drop a
/// last window that starts beyond the input, and Paddle keeps it.
Window with_paddle_count(const Context& c, const Value* x, Window window, bool rounds_up) {
  const int64_t rank = std::ssize(window.kernel);
  bool may_be_empty = false;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    int64_t& end = window.pads[rank + axis];
    const Dim room = x->dim(2 + axis) + window.pads[axis] + end - window.kernel[axis];
    if (rounds_up) {
      end += floor_mod(-room, stride).constant().value_or(stride - 1);
      may_be_empty = may_be_empty || end >= window.kernel[axis];
    } else if (room.is_constant() && room.value() < 0 && room.value() > -stride) {
      // Paddle divides towards zero, so a kernel that is a little too large still gives one window.
      end -= room.value();
    }
  }
  if (may_be_empty) {
    log::warning("{}: with ceil_mode its last window may cover no input, and then holds no meaningful number",
                 c.source().describe());
  }
  return window;
}

/// Paddle counts as much of the padding at the end as there is at the start, and no more.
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

/// The windows of adaptive pooling along one axis. Window i reaches from floor(i * size / count) to before
/// ceil((i + 1) * size / count), so they may overlap and differ in length.
struct Bins {
  Bins(Builder& b, Value* size, int64_t count) {
    Value* parts = b.integer(count);
    const auto divided_up = [&](Value* x) { return b.div(b.add(x, b.integer(count - 1)), parts); };
    Value* scaled = b.mul(positions(b, parts, 1), size);
    Value* starts = b.div(scaled, parts);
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

Value* adaptive_average(Builder& b, Value* x, const Ints& counts) {
  for (const int64_t axis : spatial_axes(x)) {
    const int64_t count = counts[axis - 2];
    if (x->dim(axis) == count) continue;
    const Bins bins(b, size_of(b, x, axis), count);
    const int64_t later = x->rank() - axis - 1;
    Value* is_inside = b.unsqueeze(bins.is_inside, axis_range(2, 2 + later));
    Value* members = b.gather(x, bins.members, axis);
    Value* sums = b.reduce("ReduceSum", b.where(is_inside, members, b.scalar_like(x, 0)), {axis + 1}, false);
    x = b.div(sums, b.unsqueeze(b.cast(bins.lengths, x->dtype()), axis_range(1, 1 + later)));
  }
  return x;
}

Value* plane_size(Builder& b, Value* x) { return b.reduce("ReduceProd", b.sizes_of(x, spatial_axes(x)), {0}, false); }

/// The maxima, and if `locates`, their places in the flattened plane. Going from the last axis finds the first of ties.
Values adaptive_maximum(Builder& b, Value* x, const Ints& counts, bool locates) {
  Value* places = nullptr;
  if (locates) {
    Value* plane = positions(b, plane_size(b, x));
    plane = b.reshape(plane, b.sizes_of(x, spatial_axes(x)));
    places = b.op("Expand", {plane, b.shape_of(x)});
  }
  for (int64_t axis = x->rank() - 1; axis >= 2; --axis) {
    const Bins bins(b, size_of(b, x, axis), counts[axis - 2]);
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

Values maximum(Builder& b, Value* x, const Window& window, bool locates) {
  if (!locates) return {max_pool(b, x, window), nullptr};
  // ONNX counts places from the start of the whole tensor.
  const Values found = b.op_n("MaxPool", {x}, 2, attributes_of(window));
  return {found[0], floor_modulo(b, found[1], plane_size(b, x))};
}

Values adaptive(Builder& b, Value* x, const Ints& counts, bool averages, bool locates) {
  require(counts.size() == spatial_axes(x).size() && std::ranges::min(counts) > 0,
          "its output size doesn't fit shape {}", to_string(x->shape()));
  if (counts == Ints(counts.size(), 1) && !locates) {
    return {b.op(averages ? "GlobalAveragePool" : "GlobalMaxPool", {x}), nullptr};
  }
  const auto window = even_bins(x, counts);
  if (averages) return {window ? average_pool(b, x, *window) : adaptive_average(b, x, counts), nullptr};
  return window ? maximum(b, x, *window, locates) : adaptive_maximum(b, x, counts, locates);
}

Values pool(Context& c, Value* x, bool averages, bool locates) {
  const Ints kernel = known_ints(c, 1, either_name(c, "kernel_size", "ksize"));
  const bool is_global = c.flag("global_pooling");
  const bool rounds_up = c.flag("ceil_mode");
  const bool counts_padding = !c.flag("exclusive", true) && averages;
  if (c.flag("adaptive") || is_global) {
    for (const char* name : {"strides", "paddings", "padding_algorithm"}) c.ignore(name);  // The sizes decide these.
    return adaptive(c, x, is_global ? Ints(spatial_axes(x).size(), 1) : kernel, averages, locates);
  }
  Window window = read_window(c, kernel);
  if (const auto known = with_known_padding(x, window)) {
    window = with_paddle_count(c, x, *known, rounds_up);
  } else {
    require(!counts_padding && (!rounds_up || portable_window(x, window)),
            "this kind of SAME padding needs the size of the image; fix it with --input-shapes");
  }
  if (!averages) return maximum(c, x, window, locates);
  return {counts_padding ? average_with_padding(c, x, window) : average_pool(c, x, window), nullptr};
}

Outputs plain_pool(Context& c) {
  const bool averages = c.choice_attr("pooling_type", {"max", "avg"}) == "avg";
  return in_layout(c, pool(c, image_input(c), averages, false)[0]);
}

Outputs max_pool_with_index(Context& c) {
  require(!c.flag("fractional"), "fractional pooling is not supported");
  const Values found = pool(c, c.input(0), false, c.is_output_used(1));
  return {found[0], found[1] != nullptr ? c.cast(found[1], DType::Int32) : nullptr};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"max_pool2d_with_index max_pool3d_with_index", "max_pool2d_with_index max_pool3d_with_index", max_pool_with_index,
     "X", "Out Mask"},
    {"pool2d pool3d", "pool2d pool3d", plain_pool, "X ksize"},
});

}  // namespace

Family pooling_ops() { return kOperators; }

}  // namespace netgraft::paddle
