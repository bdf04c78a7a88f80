// Convolution and pooling. Paddle has them for two and three spatial axes.
#include "builder/windows.hpp"

#include <cmath>

#include "builder/pooling.hpp"
#include "builder/statistics.hpp"
#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

Window known_window(const Mapping& c) {
  const auto window = window_of(c.node);
  require(window.has_value(), "the size of its kernel must be known when converting");
  return *window;
}

/// The padding that SAME_UPPER and SAME_LOWER mean, if the sizes decide it.
std::optional<Window> with_stated_pads(const Value* x, Window window) {
  const bool is_lower = window.auto_pad == "SAME_LOWER";
  window.auto_pad = window.pads_automatically() ? "SAME_UPPER" : "NOTSET";
  auto stated = portable_window(x, window);
  if (!stated || stated->pads_automatically()) return std::nullopt;
  if (is_lower) std::ranges::rotate(stated->pads, stated->pads.begin() + std::ssize(window.kernel));
  return stated;
}

Attributes paddle_window(const Window& window) {
  const size_t rank = window.rank();
  const bool is_symmetric = std::equal(window.pads.begin(), window.pads.begin() + rank, window.pads.begin() + rank);
  Ints paddings;
  for (size_t axis = 0; axis < rank; ++axis) {
    paddings.push_back(window.pads[axis]);
    if (!is_symmetric) paddings.push_back(window.pads[rank + axis]);
  }
  Attributes attributes{{"strides", window.strides},
                        {"dilations", window.dilations},
                        {"paddings", paddings},
                        {"python_padding", paddings},
                        {"kernel", window.kernel},
                        {"ksize", window.kernel},
                        {"data_format", std::string(rank == 2 ? "NCHW" : "NCDHW")}};
  if (window.pads_automatically()) {
    for (const char* name : {"padding_algorithm", "python_padding"}) attributes.set({name, std::string("SAME")});
  }
  return attributes;
}

/// The same node on an image of one row.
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

Value* with_bias(Mapping& c, Value* y) {
  return c.node.input(2) == nullptr ? y : c.emit("add", {y, c.unsqueeze(along_channels(c, c.input(2), y), {0})});
}

/// Paddle's Python wants to know how many channels there are.
Value* with_channels(Mapping& c, Value* x, Dim channels) {
  if (x->dim(1).is_constant() || !channels.is_constant()) return x;
  Ints target(x->rank(), 0);
  target[1] = channels.value();
  Type type = x->type;
  (*type.shape)[1] = channels;
  return c.emit_as(type, "reshape", {x, c.ints(target)});
}

Outputs convolution(Mapping& c) {
  Window window = known_window(c);
  if (window.rank() == 1) return as_image(c, c.node.inputs(), 2);
  require(window.rank() <= 3, "Paddle has it for up to three spatial axes");
  const int64_t groups = c.attributes.integer("group", 1);
  Value* x = with_channels(c, c.input(), c.input(1)->dim(1) * groups);
  if (const auto stated = with_stated_pads(x, window)) {
    window = *stated;
  } else {
    require(window.auto_pad == "SAME_UPPER", "SAME_LOWER needs the size of the image; fix it with --input-shapes");
    if (!portable_window(x, window)) {
      x = pad_for_window(c, x, window, 2);
      window.auto_pad = "NOTSET";
    }
  }
  Attributes attributes = paddle_window(window);
  attributes.set({"groups", groups});
  const bool is_depthwise = groups > 1 && x->dim(1) == groups;
  return with_bias(c, c.emit(window.rank() == 3 ? "conv3d"
                             : is_depthwise     ? "depthwise_conv2d"
                                                : "conv2d",
                             {x, c.input(1)}, attributes));
}

/// Unless the padding is symmetric, the whole result is computed and then cut to size.
Outputs transposed_convolution(Mapping& c) {
  Window window = known_window(c);
  const size_t rank = window.rank();
  if (rank == 1) return as_image(c, c.node.inputs(), 2);
  require(rank <= 3, "Paddle has it for up to three spatial axes");
  Value* x = with_channels(c, c.input(), c.input(1)->dim(0));
  const Ints extra = c.attributes.ints("output_padding", Ints(rank, 0));
  const Ints wanted = c.attributes.ints("output_shape", {});
  Type whole = c.output()->type;
  Ints cuts(2 * (rank + 2), 0);
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim size = (*whole.shape)[2 + axis] = ((x->dim(2 + axis) - 1) * window.strides[axis]) + window.extent(axis);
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
    cuts[2 + axis] = -window.pads[axis];
    cuts[rank + 4 + axis] = -window.pads[rank + axis];
  }
  window.auto_pad = "NOTSET";
  const bool is_plain = std::equal(window.pads.begin(), window.pads.begin() + rank, window.pads.begin() + rank);
  if (!is_plain) window.pads.assign(2 * rank, 0);
  Attributes attributes = paddle_window(window);
  attributes.set({"groups", c.attributes.integer("group", 1)});
  Value* y = c.emit_as(is_plain ? c.output()->type : whole, rank == 2 ? "conv2d_transpose" : "conv3d_transpose",
                       {x, c.input(1)}, attributes);
  if (is_plain) return with_bias(c, y);
  Ints zeros = cuts;
  std::ranges::replace_if(zeros, [](int64_t amount) { return amount < 0; }, 0);
  std::vector<SliceRange> ranges;
  for (const int64_t axis : spatial_axes(y))
    ranges.push_back({axis, -cuts[axis], cuts[rank + 2 + axis] < 0 ? cuts[rank + 2 + axis] : INT64_MAX});
  return with_bias(c, c.pad(c.slice(y, ranges), zeros));
}

/// One axis after the other, for the windows that Paddle lacks. `x` is padded already.
Value* pooled_by_lookup(Builder& b, std::string_view reduction, Value* x, const Window& window) {
  for (int64_t i = 0; i < std::ssize(window.kernel); ++i) {
    x = b.reduce(reduction, windows_along(b, x, window, i), {2 + i}, false);
  }
  return x;
}

Outputs pooling(Mapping& c) {
  require(!c.is_wanted(1), "its indices are not supported");
  Window window = known_window(c);
  const size_t rank = window.rank();
  if (rank == 1) return as_image(c, {c.input()}, 1);
  const bool is_max = c.node.op == "MaxPool";
  Value* x = c.cast(c.input(), is_float(c.input()->dtype()) ? c.input()->dtype() : DType::Float64);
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
  Value* y = nullptr;
  if (rank <= 3 && window.dilations == Ints(rank, 1)) {
    Attributes attributes = paddle_window(window);
    attributes.set({"pooling_type", std::string(is_max ? "max" : "avg")});
    y = c.emit_as({x->dtype(), c.output()->type.shape}, rank == 2 ? "pool2d" : "pool3d", {x}, attributes);
  } else if (is_max) {
    y = pooled_by_lookup(c, "ReduceMax",
                         pad_for_window(c, x, window, 2, c.scalar_like(x, -std::numeric_limits<double>::infinity())),
                         window);
  } else {
    Value* ones = c.fill(c.concat({c.ints({1, 1}), c.sizes_of(x, spatial_axes(x))}, 0), c.scalar_like(x, 1));
    y = c.op("Div", {pooled_by_lookup(c, "ReduceSum", pad_for_window(c, x, window, 2), window),
                     pooled_by_lookup(c, "ReduceSum", pad_for_window(c, ones, window, 2), window)});
  }
  if (c.node.op == "LpPool")
    y = c.op("Pow", {times(c, y, static_cast<double>(element_count(window.kernel))), c.scalar_like(x, 1 / order)});
  return c.cast(y, c.output()->dtype());
}

Outputs global_pooling(Mapping& c) {
  Value* x = c.input();
  const Ints axes = axis_range(2, x->rank());
  if (c.node.op == "GlobalLpPool")
    return vector_norm(c, x, static_cast<double>(c.attributes.integer("p", 2)), axes, true);
  if (c.node.op == "GlobalMaxPool" || x->rank() != 4)
    return c.reduce(c.node.op == "GlobalMaxPool" ? "ReduceMax" : "ReduceMean", x, axes, true);
  Attributes attributes = paddle_window(plain_window({1, 1}));
  attributes.set({"pooling_type", std::string("avg")});
  attributes.set({"adaptive", true});
  return c.emit("global_pool", {x}, attributes);
}

}  // namespace

Mappers window_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Conv", convolution},
      {"ConvTranspose", transposed_convolution},
      {"AveragePool LpPool MaxPool", pooling},
      {"GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pooling},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
