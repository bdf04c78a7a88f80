#include "formats/tensorflow/read/ops/layers.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace netgraft::tensorflow {

Value* DataFormat::to_onnx(Builder& b, Value* x) const {
  return channels_first ? of_rank(b, x, rank) : b.channels_first(of_rank(b, x, rank));
}

Ints DataFormat::spatial_entries(const Ints& list, std::string_view what) const {
  require(std::ssize(list) == rank, "its {} {} should have {} entries", what, list, rank);
  require(list[0] == 1 && list[channel_axis()] == 1, "its {} {} should be 1 for the batch and the channels", what,
          list);
  return permuted(list, spatial_axes());
}

DataFormat data_format(Context& c, int64_t rank) {
  const std::string name =
      rank == 4 ? c.choice_attr("data_format", {"NHWC", "NCHW"}) : c.choice_attr("data_format", {"NDHWC", "NCDHW"});
  return {.rank = rank, .channels_first = name.starts_with("NC")};
}

Value* of_rank(Builder& b, Value* x, int64_t rank) {
  if (!x->has_rank()) {
    // What holds inside a branch needn't hold outside it.
    if (&x->graph() != &b.graph()) x = b.op("Identity", {x});
    x->type.shape = unknown_shape(rank);
  }
  require(x->rank() == rank, "it needs rank {}, but gets shape {}", rank, to_string(x->shape()));
  return x;
}

Window padded_window(Context& c, const DataFormat& format, Ints kernel, Ints strides, Ints dilations) {
  const Ints axes = format.spatial_axes();
  Window window{std::move(kernel), std::move(strides), std::move(dilations), Ints(2 * axes.size(), 0)};
  require(c.has_attr("padding"), "attribute padding is missing");
  const std::string padding = c.choice_attr("padding", {"VALID", "SAME", "EXPLICIT"});
  if (padding == "SAME") window.auto_pad = "SAME_UPPER";
  const Ints pairs = c.ints_attr("explicit_paddings", {});
  require(std::ssize(pairs) == (padding == "EXPLICIT" ? 2 * format.rank : 0),
          "explicit_paddings {} don't fit padding {}", pairs, padding);
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto spatial = std::ranges::find(axes, i / 2);
    require(spatial != axes.end() || pairs[i] == 0, "explicit_paddings {} pad the batch or the channels", pairs);
    if (spatial != axes.end()) window.pads[(i % 2 * axes.size()) + (spatial - axes.begin())] = pairs[i];
  }
  return window;
}

Value* exactly_as_float(Builder& b, Value* x) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    if (!is_float(x->dtype()) && casts_losslessly(x->dtype(), dtype)) return b.cast(x, dtype);
  }
  return x;
}

Value* round_half_up(Builder& b, Value* x) {
  // Adding a whole half would round the number just below it up to 1.
  return b.op("Floor", {b.add(x, b.scalar_like(x, std::nextafter(0.5F, 0.0F)))});
}

Value* truth_of(Builder& b, Value* x) {
  // A predicate whose rank is unknown is a scalar in every graph that tf.cond and tf.while_loop build.
  const bool is_scalar = x->has_rank() ? x->rank() == 0 : x->dtype() == DType::Bool;
  return b.cast(is_scalar || x->rank() == 0 ? x : b.op("Size", {x}), DType::Bool);
}

}  // namespace netgraft::tensorflow
