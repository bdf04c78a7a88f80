// What targets share for convolution and pooling.
#include <cmath>
#include "backend/spellings.hpp"
#include "builder/pooling.hpp"
#include "builder/statistics.hpp"

namespace netgraft::spellings {
namespace {

/// One axis after the other. `x` is padded already.
Value* pooled_by_lookup(Builder& b, std::string_view reduction, Value* x, const Window& window) {
  for (int64_t i = 0; i < std::ssize(window.kernel); ++i) {
    x = b.reduce(reduction, windows_along(b, x, window, i), {2 + i}, false);
  }
  return x;
}

Outputs global_pooling(Mapping& c) {
  const Ints axes = axis_range(2, c.input()->rank());
  if (c.node.op == "GlobalLpPool")
    return vector_norm(c, c.input(), static_cast<double>(c.attributes.integer("p", 2)), axes, true);
  return c.reduce(c.node.op == "GlobalMaxPool" ? "ReduceMax" : "ReduceMean", c.input(), axes, true);
}

}  // namespace

Window known_window(const Mapping& c) {
  const auto window = window_of(c.node);
  require(window.has_value(), "the size of its kernel must be known when converting");
  return *window;
}

std::optional<Window> with_stated_pads(const Value* x, Window window) {
  const bool is_lower = window.auto_pad == "SAME_LOWER";
  window.auto_pad = window.pads_automatically() ? "SAME_UPPER" : "NOTSET";
  auto stated = portable_window(x, window);
  if (!stated || stated->pads_automatically()) return std::nullopt;
  if (is_lower) std::ranges::rotate(stated->pads, stated->pads.begin() + std::ssize(window.kernel));
  return stated;
}

Value* as_image(Mapping& c, Values inputs, size_t images) {
  Attributes attributes = c.attributes;
  for (const char* name : {"kernel_shape", "strides", "dilations", "output_shape", "output_padding"}) {
    if (attributes.has(name))
      attributes.set({name, Ints{std::string_view(name) == "output_padding" ? 0 : 1, attributes.ints(name).at(0)}});
  }
  if (attributes.has("pads"))
    attributes.set({"pads", Ints{0, attributes.ints("pads").at(0), 0, attributes.ints("pads").at(1)}});
  for (size_t i = 0; i < images; ++i) inputs[i] = c.unsqueeze(inputs[i], {2});
  return c.squeeze(c.op(c.node.op, inputs, attributes), {2});
}

Outputs pooling(Mapping& c, Value* (*pool)(Mapping&, Value* x, const Window&)) {
  require(!c.is_wanted(1), "its indices are not supported");
  Window window = known_window(c);
  const size_t rank = window.rank();
  if (rank == 1) return as_image(c, {c.input()}, 1);
  const bool is_max = c.node.op == "MaxPool";
  Value* x = c.cast(c.input(), is_float(c.input()->dtype()) ? c.input()->dtype() : c.rules.widest_float);
  const auto stated = with_stated_pads(x, window);
  const bool counts_padding = c.attributes.flag("count_include_pad") || c.node.op == "LpPool";
  require(stated || (window.auto_pad == "SAME_UPPER" && portable_window(x, window) && !counts_padding),
          "its automatic padding needs the size of the image; fix it with --input-shapes");
  const bool rounds_up = c.attributes.flag("ceil_mode") && !window.pads_automatically();
  window = stated.value_or(window);
  const Window declared = window;
  if (rounds_up) window = with_ceiling(x, window);
  const double order = static_cast<double>(c.attributes.integer("p", 2));
  if (c.node.op == "LpPool") x = c.op("Pow", {c.op("Abs", {x}), c.scalar_like(x, order)});
  if (counts_padding) {
    // A norm adds up, so it counts what hangs over too.
    const Window& counted = c.node.op == "LpPool" ? Window(window) : declared;
    x = pad_for_window(c, x, counted, 2);
    for (size_t i = 0; i < 2 * rank; ++i) window.pads[i] -= counted.pads[i];
  }
  Value* y = pool(c, x, window);
  if (y == nullptr && is_max) {
    y = pooled_by_lookup(c, "ReduceMax",
                         pad_for_window(c, x, window, 2, c.scalar_like(x, -std::numeric_limits<double>::infinity())),
                         window);
  } else if (y == nullptr) {
    Value* ones = c.fill(c.concat({c.ints({1, 1}), c.sizes_of(x, spatial_axes(x))}, 0), c.scalar_like(x, 1));
    y = c.op("Div", {pooled_by_lookup(c, "ReduceSum", pad_for_window(c, x, window, 2), window),
                     pooled_by_lookup(c, "ReduceSum", pad_for_window(c, ones, window, 2), window)});
  }
  if (c.node.op == "LpPool")
    y = c.op("Pow", {times(c, y, static_cast<double>(element_count(window.kernel))), c.scalar_like(x, 1 / order)});
  return c.cast(y, c.output()->dtype());
}

Window transposed_window(const Mapping& c) {
  Window window = known_window(c);
  const size_t rank = window.rank();
  const Value* x = c.input();
  const Ints extra = c.attributes.ints("output_padding", Ints(rank, 0));
  const Ints wanted = c.attributes.ints("output_shape", {});
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim size = ((x->dim(2 + axis) - 1) * window.strides[axis]) + window.extent(axis);
    if (!wanted.empty() || window.pads_automatically()) {
      const auto total =
          (size + extra[axis] -
           (wanted.empty() ? x->dim(2 + axis) * window.strides[axis] : wanted[wanted.size() - rank + axis]))
              .constant();
      require(total.has_value(), "its output_shape needs the size of the image; fix it with --input-shapes");
      const int64_t cut = std::max<int64_t>(*total, 0);
      window.pads[axis] = window.auto_pad == "SAME_UPPER" ? cut / 2 : cut - (cut / 2);
      window.pads[rank + axis] = *total - window.pads[axis];
    }
    window.pads[rank + axis] -= extra[axis];
  }
  window.auto_pad = "NOTSET";
  return window;
}

Value* without_padding(Builder& b, Value* y, const Window& window) {
  const size_t rank = window.rank();
  Ints zeros(2 * (rank + 2), 0);
  std::vector<SliceRange> ranges;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t end = window.pads[rank + axis];
    ranges.push_back({static_cast<int64_t>(2 + axis), window.pads[axis], end > 0 ? -end : INT64_MAX});
    zeros[rank + 4 + axis] = std::max<int64_t>(-end, 0);
  }
  return b.pad(b.slice(y, ranges), zeros);
}

Mappers window_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pooling},
  });
  return kMappers;
}

}  // namespace netgraft::spellings
