#include <algorithm>

#include "builder/indexing.hpp"
#include "builder/pooling.hpp"
#include "formats/paddle/read/ops/families.hpp"
#include "formats/paddle/read/ops/layers.hpp"

namespace netgraft::paddle {
namespace {

/// Pads the ends so that ONNX, which rounds down, has as many windows as Paddle. ONNX's own ceil_mode would drop a
/// last window that starts beyond the input, and Paddle keeps it.
Window with_paddle_count(const Value* x, Window window, bool rounds_up) {
  const int64_t rank = std::ssize(window.kernel);

  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    int64_t& end = window.pads[rank + axis];
    const Dim room = x->dim(2 + axis) + window.pads[axis] + end - window.kernel[axis];
    if (rounds_up) {
      end += floor_mod(-room, stride).constant().value_or(stride - 1);

    } else if (room.is_constant() && room.value() < 0 && room.value() > -stride) {
      // Paddle divides towards zero, so a kernel that is a little too large still gives one window.
      end -= room.value();
    }
  }
  return window;
}

/// Whether a dynamic size may be so small that its one window reaches past the padding.
bool may_be_too_short(const Value* x, const Window& window, int64_t axis) {
  const int64_t padding = window.pads[axis - 2] + window.pads[window.rank() + axis - 2];
  return !x->dim(axis).is_constant() && window.strides[axis - 2] > 1 && window.kernel[axis - 2] > padding + 1;
}

/// Paddle divides by a length for each axis that is 0 or negative for a window outside the image, giving NaN or 0.
Value* average_reaching_outside(Builder& b, Value* x, const Window& window, bool counts_padding) {
  Value* lengthened = x;
  for (const int64_t axis : spatial_axes(x)) {
    if (!may_be_too_short(x, window, axis)) continue;
    const int64_t least = window.kernel[axis - 2] - window.pads[axis - 2] - window.pads[window.rank() + axis - 2];
    lengthened = with_length(b, lengthened, axis, b.op("Max", {size_of(b, x, axis), b.integer(least)}));
  }
  Value* sums = sum_pool(b, lengthened, window);
  Value* counts = b.scalar_like(x, 1);
  for (const int64_t axis : spatial_axes(x)) {
    const auto number = [&](const Ints& list) { return b.real(static_cast<double>(list[axis - 2])); };
    Value* numbers = b.cast(positions(b, size_of(b, sums, axis), x->rank() - axis - 1), DType::Float32);
    Value* starts = b.sub(b.mul(numbers, number(window.strides)), number(window.pads));
    Value* limit = b.cast(size_of(b, x, axis), DType::Float32);
    if (counts_padding) limit = b.add(limit, number(window.pads));
    Value* ends = b.op("Min", {b.add(starts, number(window.kernel)), limit});
    counts = b.mul(counts, b.cast(b.sub(ends, counts_padding ? starts : b.op("Relu", {starts})), x->dtype()));
  }
  return b.div(sums, counts);
}

Values pool(Context& c, Value* x, bool averages, bool locates) {
  const std::string_view kernel_name = either_name(c, "kernel_size", "ksize");
  const bool is_global = c.flag("global_pooling");
  const bool rounds_up = c.flag("ceil_mode");
  const bool counts_padding = !c.flag("exclusive", true) && averages;
  if (c.flag("adaptive") || is_global) {
    for (const char* name : {"strides", "paddings", "padding_algorithm"}) c.ignore(name);  // The sizes decide these.
    Value* counts = ints_argument(c, 1, kernel_name);
    if (is_global) counts = c.ints(Ints(spatial_axes(x).size(), 1));
    require(counts != nullptr, "its output size is missing");
    return adaptive_pool(c, x, counts, averages, locates);
  }
  Window window = read_window(c, known_ints(c, 1, kernel_name));
  if (const auto known = with_known_padding(x, window)) {
    window = with_paddle_count(x, *known, rounds_up);
  } else {
    require(!counts_padding && (!rounds_up || portable_window(x, window)),
            "this kind of SAME padding needs the size of the image; fix it with --input-shapes");
  }
  if (!averages) return max_pool_from_lowest(c, x, window, locates);
  // Opsets differ on whether what lies past the padding counts as padding.
  const bool counts_some = counts_padding && window.pads != Ints(window.pads.size(), 0);
  const auto is_short = [&](int64_t axis) { return may_be_too_short(x, window, axis); };
  if (has_wide_padding(window) || (counts_some && std::ranges::any_of(spatial_axes(x), is_short))) {
    return {average_reaching_outside(c, x, window, counts_padding), nullptr};
  }
  return {counts_padding ? average_with_padding(c, x, window) : average_pool(c, x, window), nullptr};
}

Outputs plain_pool(Context& c) {
  const bool averages = c.choice_attr("pooling_type", {"max", "avg"}) == "avg";
  require(averages || !c.flag("adaptive") || c.flag("global_pooling"),
          "Paddle's kernel ignores 'adaptive' for maxima, so its meaning is in doubt; use adaptive_max_pool2d");
  return in_layout(c, pool(c, image_input(c), averages, false)[0]);
}

Outputs max_pool_with_index(Context& c) {
  require(!c.flag("fractional"), "fractional pooling is not supported");
  const Values found = pool(c, c.input(0), false, c.is_output_used(1));
  return {found[0], found[1] != nullptr ? c.cast(found[1], DType::Int32) : nullptr};
}

Outputs power_pool(Context& c) {
  c.ignore("pooling_type");
  c.ignore("exclusive");  // It adds up, so nothing is counted.
  const double order = number_attr(c, "norm_type");
  require(!c.flag("adaptive") && !c.flag("global_pooling"), "only a plain window is supported");
  Value* x = image_input(c);
  const auto known = with_known_padding(x, read_window(c, known_ints(c, 1, "kernel_size")));
  require(known.has_value(), "its SAME padding needs the size of the image; fix it with --input-shapes");
  const Window window = with_paddle_count(x, *known, c.flag("ceil_mode"));
  Value* sums = sum_pool(c, c.op("Pow", {x, c.scalar_like(x, order)}), window);
  return in_layout(c, c.op("Pow", {sums, c.scalar_like(x, 1 / order)}));
}

Outputs unpool(Context& c) {
  c.choice_attr("unpooling_type", {"max"});
  require(!is_channels_last(c), "only NCHW is supported");
  // The output's size says all that these do.
  for (const char* name : {"ksize", "strides", "padding", "paddings"}) c.ignore(name);
  return max_unpool(c, c.input(0), c.input(1), required_ints(c, 2, "output_size"));
}

}  // namespace

Family pooling_ops() {
  static constexpr auto kOperators = std::to_array<Operator>({
      {"lp_pool2d", "", power_pool},
      {"max_pool2d_with_index max_pool3d_with_index", "max_pool2d_with_index max_pool3d_with_index",
       max_pool_with_index, "X", "Out Mask"},
      {"pool2d pool3d", "pool2d pool3d", plain_pool, "X ksize"},
      {"unpool", "unpool", unpool, "X Indices output_size"},
  });
  return kOperators;
}

}  // namespace netgraft::paddle
