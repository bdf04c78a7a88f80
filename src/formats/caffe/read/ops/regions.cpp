// Pooling of regions of interest. A region is (image, left, top, right, bottom) in pixels of the net's input.
#include <array>

#include "builder/resize.hpp"
#include "formats/caffe/read/ops/families.hpp"

namespace netgraft::caffe {
namespace {

Value* regions_of(Layer& l) {
  Value* regions = l.as_matrix(l.bottom(1), 1);
  require(regions->dim(1).constant().value_or(5) == 5, "its regions have shape {}, but each should be 5 numbers",
          to_string(l.bottom(1)->shape()));
  return regions;
}

Outputs roi_pooling(Layer& l) {
  return l.op("MaxRoiPool", {l.image(), regions_of(l)},
              {{"pooled_shape", Ints{l.positive_param("pooled_h"), l.positive_param("pooled_w")}},
               {"spatial_scale", l.real_param("spatial_scale", 1)}});
}

/// [size, 1]: 0, 1, ... along an axis of the first bottom.
Value* positions_along(Layer& l, int64_t axis) {
  return l.unsqueeze(float_range(l, l.squeeze(l.sizes_of(l.bottom(), {axis}), {0})), {1});
}

Value* is_less(Layer& l, Value* a, Value* b) { return l.cast(l.op("Less", {a, b}), DType::Float32); }

/// [bins, size, R]: the weight of each row or column in the average of each bin. `first` and `last` are [R].
Value* bin_weights(Layer& l, int64_t axis, Value* first, Value* last, int64_t bins) {
  const auto rounded = [&](Value* x) {
    return l.mul(l.op("Floor", {l.affine(l.op("Abs", {x}), 1, 0.5)}), l.op("Sign", {x}));
  };
  const double scale = l.real_param("spatial_scale");
  Value* start = l.affine(rounded(first), scale);
  Value* end = l.affine(l.affine(rounded(last), 1, 1), scale);
  Value* step = l.div(l.op("Max", {l.sub(end, start), l.real(0.1)}), l.real(static_cast<double>(bins)));
  Value* edges = l.add(l.mul(l.unsqueeze(float_range(l, l.integer(bins + 1)), {1, 2}), step), start);
  Value* positions = positions_along(l, axis);
  Value* before_end = is_less(l, positions, l.slice(edges, 0, 1));
  Value* inside = l.sub(before_end, is_less(l, positions, l.op("Floor", {l.slice(edges, 0, 0, bins)})));
  return l.div(inside, l.op("Max", {l.reduce("ReduceSum", inside, {1}, true), l.real(1)}));
}

/// R-FCN's: each bin averages channels of its own.
Outputs position_sensitive_pooling(Layer& l) {
  Value* x = l.image();
  const int64_t bins = l.positive_param("group_size");
  const int64_t outputs = l.positive_param("output_dim");
  require(!floor_div(x->dim(1), bins * bins).differs_from(outputs),
          "its bottom has {} channels, but needs output_dim times the square of group_size", x->dim(1));
  Value* regions = regions_of(l);
  const auto coordinate = [&](int64_t index) { return l.gather(regions, l.integer(index), 1); };
  Value* columns = bin_weights(l, 3, coordinate(1), coordinate(3), bins);
  Value* rows = bin_weights(l, 2, coordinate(2), coordinate(4), bins);
  Value* images = is_less(l, l.op("Abs", {l.sub(positions_along(l, 0), coordinate(0))}), l.real(0.5));

  // [N, outputs, bins down, bins across, H, W], and then with R for W.
  Value* planes = l.op("Reshape", {x, l.concat({l.ints({0, outputs, bins, bins}), l.sizes_of(x, {2, 3})}, 0)});
  Value* across = l.op("MatMul", {planes, columns});
  Value* pooled = l.reduce("ReduceSum", l.mul(across, l.unsqueeze(rows, {1})), {4}, false);
  pooled = l.reduce("ReduceSum", l.mul(pooled, l.unsqueeze(images, {1, 2, 3})), {0}, false);
  return l.transpose(pooled, {3, 0, 1, 2});
}

}  // namespace

Family region_layers() {
  static constexpr auto kTranslators = std::to_array<Translator>({
      {"PSROIPooling", layer<position_sensitive_pooling, 2>},
      {"ROIPooling", layer<roi_pooling, 2>},
  });
  return kTranslators;
}

}  // namespace netgraft::caffe
