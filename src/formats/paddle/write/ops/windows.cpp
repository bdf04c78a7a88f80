// Convolution and pooling. Paddle has them for two and three spatial axes.
#include "builder/windows.hpp"

#include "formats/paddle/write/mapping.hpp"

namespace netgraft::paddle {
namespace {

using spellings::as_image;
using spellings::known_window;
using spellings::transposed_window;
using spellings::with_stated_pads;
using spellings::without_padding;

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
  const Window cuts = transposed_window(c);
  Window window = cuts;
  const size_t rank = window.rank();
  if (rank == 1) return as_image(c, c.node.inputs(), 2);
  require(rank <= 3, "Paddle has it for up to three spatial axes");
  Value* x = with_channels(c, c.input(), c.input(1)->dim(0));
  Type whole = c.output()->type;
  for (size_t axis = 0; axis < rank; ++axis)
    (*whole.shape)[2 + axis] = ((x->dim(2 + axis) - 1) * window.strides[axis]) + window.extent(axis);
  const bool is_plain = std::equal(window.pads.begin(), window.pads.begin() + rank, window.pads.begin() + rank);
  if (!is_plain) window.pads.assign(2 * rank, 0);
  Attributes attributes = paddle_window(window);
  attributes.set({"groups", c.attributes.integer("group", 1)});
  Value* y = c.emit_as(is_plain ? c.output()->type : whole, rank == 2 ? "conv2d_transpose" : "conv3d_transpose",
                       {x, c.input(1)}, attributes);
  return with_bias(c, is_plain ? y : without_padding(c, y, cuts));
}

Value* pool(Mapping& c, Value* x, const Window& window) {
  if (window.rank() > 3 || window.dilations != Ints(window.rank(), 1)) return nullptr;
  Attributes attributes = paddle_window(window);
  attributes.set({"pooling_type", std::string(c.node.op == "MaxPool" ? "max" : "avg")});
  return c.emit_as({x->dtype(), c.output()->type.shape}, window.rank() == 2 ? "pool2d" : "pool3d", {x}, attributes);
}

Outputs pooling(Mapping& c) { return spellings::pooling(c, pool); }

Outputs global_average(Mapping& c) {
  if (c.input()->rank() != 4) return spelled(c);
  Attributes attributes = paddle_window(plain_window({1, 1}));
  attributes.set({"pooling_type", std::string("avg")});
  attributes.set({"adaptive", true});
  return c.emit("global_pool", {c.input()}, attributes);
}

}  // namespace

Mappers window_mappers() {
  static constexpr auto kMappers = std::to_array<Mapper>({
      {"Conv", convolution},
      {"ConvTranspose", transposed_convolution},
      {"AveragePool LpPool MaxPool", pooling},
      {"GlobalAveragePool", global_average},
  });
  return kMappers;
}

}  // namespace netgraft::paddle
